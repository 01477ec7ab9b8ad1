# docs/monitoring.md says what to do about each.
groups:
- name: driftd
  rules:
  - alert: DriftdDown
    # A job may have other targets too, as with Kubernetes' annotations, so only one that has been a worker counts.
    # The second half is for a job that has no worker left.
    expr: (up == 0 and on (job, instance) group by (job, instance) (max_over_time(driftd_build_info[1d])))
      or (group by (job) (max_over_time(driftd_build_info[1d]))
      unless on (job) (up and on (job, instance) max_over_time(driftd_build_info[1d])))
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: A worker cannot be scraped.
  - alert: DriftdStuck
    expr: driftd_loop_age_seconds > 120
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: A worker's loop has stopped turning.
  - alert: DriftdCheckpointOverdue
    expr: driftd_checkpoint_age_seconds > 300
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: A worker has saved nothing for five minutes.
  - alert: DriftdMissedRecords
    expr: sum by (job) (driftd_missed_records_total unless driftd_missed_records_total offset 1h) > 0 or sum by
      (job) (increase(driftd_missed_records_total[1h])) > 0
    labels:
      severity: critical
    annotations:
      summary: Records aged out of the topic before they were read.
  - alert: DriftdFallingBehind
    expr: sum by (job) (driftd_consumer_lag_records) > 10000 and sum by (job) (deriv(driftd_consumer_lag_records[10m]))
      > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Lag is large and growing.
  - alert: DriftdRejectingRecords
    expr: sum by (job) (rate(driftd_records_total{outcome="rejected"}[10m])) / sum by (job) (rate(driftd_records_total[10m]))
      > 0.01
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: More than 1% of records are rejected.
  - alert: DriftdNotLearning
    expr: sum by (job) (rate(driftd_labels_total{outcome="learned"}[15m])) == 0 and sum by (job) (rate(driftd_records_total[15m]))
      > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Records come, but no label is learned.
  - alert: DriftdPartitionerMismatch
    expr: max by (job) (driftd_partitioner_mismatch) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Labels miss their records, because the two topics are partitioned differently.
  - alert: DriftdWorseThanLastLabel
    expr: sum by (job) (driftd_evaluation_terms{evaluator="relative-mae", term="absolute_error", horizon="window"})
      > 1.1 * sum by (job) (driftd_evaluation_terms{evaluator="relative-mae", term="persistent_error", horizon="window"})
      or sum by (job) (driftd_evaluation_terms{evaluator="kappa-temporal", term="correct", horizon="window"}) <
      0.9 * sum by (job) (driftd_evaluation_terms{evaluator="kappa-temporal", term="persistent_correct", horizon="window"})
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: Repeating the last label would do better than the model.
  - alert: DriftdWidespreadDrift
    expr: sum by (job) (increase(driftd_alarms_total[15m])) > 5 + 0.2 * sum by (job) (driftd_keys)
    labels:
      severity: info
    annotations:
      summary: Many keys have raised drift alarms.
  - alert: DriftdFeatureDrift
    expr: sum by (job, field) (increase(driftd_feature_drift_alarms_total[1h])) > 0
    labels:
      severity: warning
    annotations:
      summary: A field, or the prediction, has changed its behaviour.
  - alert: DriftdPredictorFailing
    expr: sum by (job, predictor) (rate(driftd_predictor_faults_total[10m]))
      > on (job) group_left 0.01 * sum by (job) (rate(driftd_records_total{outcome="predicted"}[10m]))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A predictor fails on more than 1% of records.
  - alert: DriftdWorseThanBaseline
    expr: sum by (job) (driftd_evaluation_terms{evaluator="gain", term="own_loss", horizon="window"})
      > 1.1 * sum by (job) (driftd_evaluation_terms{evaluator="gain", term="baseline_loss", horizon="window"})
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: The baseline would do better than the model.
  - alert: DriftdForecastWorseThanNaive
    expr: sum by (job, lead) (driftd_forecast_terms{term="absolute_error", horizon="window"})
      > 1.1 * sum by (job, lead) (driftd_forecast_terms{term="naive_error", horizon="window"})
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: The seasonal naive rule would do better than a forecast.
  - alert: DriftdMiscalibrated
    # Either class may be the rare one. The 10 keeps a handful of labels from raising it.
    expr: (sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="expected_yes", horizon="window"})
      > 10 + 2 * sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="yes", horizon="window"})
      or sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="yes", horizon="window"})
      > 10 + 2 * sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="expected_yes", horizon="window"})
      or sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="expected_no", horizon="window"})
      > 10 + 2 * sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="no", horizon="window"})
      or sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="no", horizon="window"})
      > 10 + 2 * sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="expected_no", horizon="window"}))
      unless sum by (job) (driftd_evaluation_terms{evaluator="calibration", term="third", horizon="window"}) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: A class is predicted over twice, or under half, as often as it comes.
  - alert: DriftdLabelsTooLate
    # The labels that came in time are those learned, less those defaulted.
    expr: sum by (job) (increase(driftd_labels_total{outcome="late"}[1h]))
      > 5 + 0.1 * (sum by (job) (increase(driftd_labels_total{outcome="learned"}[1h]))
      - sum by (job) (increase(driftd_labels_total{outcome="defaulted"}[1h])))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Many labels come after their records have taken the default.
  - alert: DriftdOnlyDefaults
    # With a default, learning goes on when the labels stop, so DriftdNotLearning cannot tell.
    # It takes an hour in which 20 labels were to be expected, at the last day's ratio of labels to defaults.
    expr: (sum by (job) (increase(driftd_labels_total{outcome="learned"}[1h]))
      - sum by (job) (increase(driftd_labels_total{outcome="defaulted"}[1h]))) < 0.5
      and sum by (job) (increase(driftd_labels_total{outcome="defaulted"}[1h]))
      * (sum by (job) (increase(driftd_labels_total{outcome="learned"}[1d]))
      / sum by (job) (increase(driftd_labels_total{outcome="defaulted"}[1d])) - 1) > 20
    for: 15m
    labels:
      severity: critical
    annotations:
      summary: No label has come for an hour, so every record is learned with the default.
  - alert: DriftdServerDown
    expr: (up == 0 and on (job, instance) group by (job, instance) (max_over_time(driftd_serve_predictions_total[1d])))
      or (group by (job) (max_over_time(driftd_serve_predictions_total[1d]))
      unless on (job) (up and on (job, instance) max_over_time(driftd_serve_predictions_total[1d])))
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: A server cannot be scraped.
  - alert: DriftdIncident
    expr: sum by (job) (driftd_open_incidents) > 0
    labels:
      severity: warning
    annotations:
      summary: An incident is open. The alerts topic says which keys, and why.
  - alert: DriftdServerErrors
    expr: sum by (job) (rate(driftd_serve_requests_total{status=~"5.."}[5m]))
      > 0.01 * sum by (job) (rate(driftd_serve_requests_total[5m]))
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: More than 1% of requests fail on the server's side.
  - alert: DriftdServerStale
    # Even its newest checkpoint is old, so one idle partition does not raise it.
    expr: min by (job, instance) (driftd_serve_model_age_seconds) > 3600
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A server has had no new checkpoint for an hour.
