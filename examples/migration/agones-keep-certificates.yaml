# For Agones' chart, which would otherwise make new certificates at each upgrade and lock every caller out.
agones:
  allocator:
    disableSecretCreation: true
