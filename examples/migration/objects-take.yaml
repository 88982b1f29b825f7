# muster's release owns the APIService.
allocator:
  apiService:
    enabled: true
    register: true
