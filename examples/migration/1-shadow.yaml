# It answers, writes nothing, and takes no traffic from Agones.
allocator:
  dryRun: true
