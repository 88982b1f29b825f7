# The port for GameServerAllocation objects is open, and gets no requests.
allocator:
  apiService:
    enabled: true
    register: false
