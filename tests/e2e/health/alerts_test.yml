rule_files: [../../../policy/integrations/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'mlstack_gpu_check_status{instance="a",pci="p",check="xgmi"}', values: 0 0 3x20}
      - {series: 'mlstack_gpu_check_status{instance="a",pci="p",check="driver"}', values: 3x20}
      - {series: 'mlstack_gpu_check_status{instance="a",pci="p",check="resets"}', values: 1x20}
      - {series: 'mlstack_health{instance="b",verdict="unknown"}', values: 1x20}
      - {series: 'mlstack_build_info{instance="c",job="j"}', values: 1 stale}
      - {series: 'up{instance="c",job="j"}', values: 1 0x20}
      - {series: 'up{instance="not-ours",job="j"}', values: 0x20}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="GpuFailed"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="GpuFailed"}', value: 1}
          - {labels: '{alertname="GpuDriverMissing"}', value: 1}
          - {labels: '{alertname="GpuDegraded"}', value: 1}
          - {labels: '{alertname="GpuHealthUnknown"}', value: 1}
          - {labels: '{alertname="GpuMetricsMissing"}', value: 1}
