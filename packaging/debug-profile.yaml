# For `kubectl debug --custom`: what gmp-probe needs as an ephemeral container in the target's pod.
securityContext:
  runAsUser: 0
  runAsNonRoot: false
  capabilities:
    add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
