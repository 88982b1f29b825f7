# For Agones' chart. Its allocator stays installed, since it owns the Service and its address.
agones:
  allocator:
    replicas: 0
