# Alerts on mlstack-exporter's series. The thresholds are the daemon's, so that these agree with
# `mlstack health`. Add this file to rule_files.
groups:
  - name: mlstack
    rules:
      - alert: GpuFailed
        # A driver that is still loading fails its check for a while after a boot.
        expr: mlstack_gpu_check_status{check!="driver"} == 3 or mlstack_machine_check_status == 3
        labels:
          severity: critical
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} fails {{ $labels.check }}"
          description: "`mlstack health` on that host gives the evidence and the next step."

      - alert: GpuDriverMissing
        expr: mlstack_gpu_check_status{check="driver"} == 3
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "ROCm cannot reach GPU {{ $labels.pci }} of {{ $labels.instance }}"
          description: "`mlstack health` on that host gives the evidence and the next step."

      - alert: GpuDegraded
        expr: mlstack_gpu_check_status == 1 or mlstack_machine_check_status == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} warns of {{ $labels.check }}"
          description: "It is still usable. `mlstack health --since` shows what happened."

      - alert: GpuHealthUnknown
        # A reset makes a card unreadable for some seconds.
        expr: mlstack_health{verdict="unknown"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The health of {{ $labels.instance }} cannot be told"
          description: "A GPU hangs, cannot be read, or was never found. See `mlstack health`."

      - alert: GpuMetricsMissing
        # It needs no job name: the target is one that gave mlstack's series within a day.
        expr: up == 0 and on (job, instance) last_over_time(mlstack_build_info[1d])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has stopped reporting on its GPUs"
          description: "See `systemctl status mlstackd mlstack-exporter` on that host."
