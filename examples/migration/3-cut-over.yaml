# Enough pods to take all of that Service's traffic.
allocator:
  joinAgonesService: true
  replicas: 3
