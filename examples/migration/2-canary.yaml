# One pod joins Agones' allocator Service.
allocator:
  joinAgonesService: true
  replicas: 1
