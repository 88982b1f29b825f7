# For `muster-allocator --clients-file`, or the chart's allocator.clients.
clients:
  - name: matchmaker
    certificate: matchmaker.crt
  - name: qa
    certificate: qa.crt
    namespaces: [staging]
    fleets: [arena]
    perSecond: 20
  - name: director
    user: system:serviceaccount:games:director
    namespaces: [games]
