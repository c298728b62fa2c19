groups:
  - name: paddlecrew
    rules:
      - record: paddlecrew:training_share:ratio_rate1h
        expr: sum(rate(paddlecrew_job_seconds_total{phase="Running"}[1h])) / sum(rate(paddlecrew_job_seconds_total[1h]))
      - record: paddlecrew:useful_share:ratio_rate1h
        expr: |
          sum(rate(paddlecrew_activity_seconds_total{activity="training"}[1h]))
            / sum(rate(paddlecrew_activity_seconds_total{activity!="queued"}[1h]))
      - alert: PaddlecrewOperatorDown
        expr: absent(paddlecrew_in_control == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No paddlecrew operator is in control. Ranks train on, but no job starts, restarts or ends.
      - alert: PaddlecrewApiErrors
        expr: |
          sum(rate(paddlecrew_api_requests_total{code=~"401|429|5..|none"}[5m]))
            / sum(rate(paddlecrew_api_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the operator's requests to the API server fail. See its log.
      - alert: PaddlecrewBacklog
        expr: max(paddlecrew_queued_jobs) > 50 or max(paddlecrew_open_api_requests) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator is falling behind. Give it more CPU, or raise operator.requestsPerSecond.
      - alert: PaddlecrewNodesFailJobs
        expr: |
          sum by (reason) (
            increase(paddlecrew_restarts_total{reason=~"DeviceError|GpuNotVisible|NodeLost|AgentLost|PodRejected|Stuck"}[1h])
          ) > 5
        labels: {severity: warning}
        annotations:
          summary: Jobs keep restarting with {{ $labels.reason }}. Their status.failures name the nodes.
