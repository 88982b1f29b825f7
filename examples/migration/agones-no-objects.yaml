# For Agones' chart, once muster answers GameServerAllocation objects.
agones:
  registerApiService: false
