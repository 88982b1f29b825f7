# muster leaves Agones' Service, and answers only at its own.
allocator:
  joinAgonesService: false
