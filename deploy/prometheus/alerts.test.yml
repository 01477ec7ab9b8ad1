rule_files: [alerts.yml]
tests:
  - name: DriftdIncident fires while an incident is open
    interval: 1m
    input_series:
      - {series: 'driftd_open_incidents{job="driftd", partition="0"}', values: 0 1 1 0 0}
    alert_rule_test:
      - eval_time: 2m
        alertname: DriftdIncident
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "An incident is open. The alerts topic says which keys, and why."}
      - eval_time: 4m
        alertname: DriftdIncident
        exp_alerts: []
  - name: DriftdDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="driftd"}', values: 1 1 0x40}
      - {series: 'driftd_build_info{job="driftd"}', values: 1 1}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdDown
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "A worker cannot be scraped."}
  - name: DriftdDown fires when every target has vanished
    interval: 1m
    input_series:
      - {series: 'up{job="driftd", instance="a"}', values: 1 1 stale}
      - {series: 'driftd_build_info{job="driftd", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="other", instance="b"}', values: 1x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdDown
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "A worker cannot be scraped."}
  - name: DriftdDown stays quiet when one target has replaced another
    interval: 1m
    input_series:
      - {series: 'up{job="driftd", instance="a"}', values: 1 1 stale}
      - {series: 'driftd_build_info{job="driftd", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="driftd", instance="b"}', values: _ _ 1x40}
      - {series: 'driftd_build_info{job="driftd", instance="b"}', values: _ _ 1x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdDown
        exp_alerts: []
  - name: DriftdDown and DriftdServerDown stay quiet when another pod of their job is down
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="a"}', values: 1x42}
      - {series: 'driftd_build_info{job="pods", instance="a"}', values: 1x42}
      - {series: 'driftd_serve_predictions_total{job="pods", instance="a"}', values: 1x42}
      - {series: 'up{job="pods", instance="database"}', values: 1 1 0x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdDown
        exp_alerts: []
      - eval_time: 38m
        alertname: DriftdServerDown
        exp_alerts: []
  - name: DriftdDown stays quiet when a worker is replaced at the same address
    interval: 1m
    input_series:
      - {series: 'up{job="driftd", instance="a"}', values: 1 1 0 1x40}
      - {series: 'driftd_build_info{job="driftd", instance="a"}', values: 1 1 stale 1x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdDown
        exp_alerts: []
  - name: DriftdPartitionerMismatch fires, and ends
    interval: 1m
    input_series:
      - {series: 'driftd_partitioner_mismatch{job="driftd"}', values: 1x10 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: DriftdPartitionerMismatch
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "Labels miss their records, because the two topics are partitioned differently."}
      - eval_time: 15m
        alertname: DriftdPartitionerMismatch
        exp_alerts: []
  - name: DriftdDown stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="driftd"}', values: 1x42}
      - {series: 'driftd_build_info{job="driftd"}', values: 1x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdDown
        exp_alerts: []
  - name: DriftdStuck fires
    interval: 1m
    input_series:
      - {series: 'driftd_loop_age_seconds{job="driftd"}', values: 0+60x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdStuck
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "A worker's loop has stopped turning."}
  - name: DriftdStuck stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_loop_age_seconds{job="driftd"}', values: 0x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdStuck
        exp_alerts: []
  - name: DriftdCheckpointOverdue fires
    interval: 1m
    input_series:
      - {series: 'driftd_checkpoint_age_seconds{job="driftd"}', values: 0+60x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdCheckpointOverdue
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "A worker has saved nothing for five minutes."}
  - name: DriftdCheckpointOverdue stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_checkpoint_age_seconds{job="driftd"}', values: 5x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdCheckpointOverdue
        exp_alerts: []
  - name: DriftdMissedRecords fires
    interval: 1m
    input_series:
      - {series: 'driftd_missed_records_total{job="driftd"}', values: 500x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdMissedRecords
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "Records aged out of the topic before they were read."}
  - name: DriftdMissedRecords stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_missed_records_total{job="driftd"}', values: 0x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdMissedRecords
        exp_alerts: []
  - name: DriftdFallingBehind fires
    interval: 1m
    input_series:
      - {series: 'driftd_consumer_lag_records{job="driftd"}', values: 0+5000x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdFallingBehind
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "Lag is large and growing."}
  - name: DriftdFallingBehind stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_consumer_lag_records{job="driftd"}', values: 900000-5000x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdFallingBehind
        exp_alerts: []
  - name: DriftdRejectingRecords fires
    interval: 1m
    input_series:
      - {series: 'driftd_records_total{job="driftd", outcome="rejected"}', values: 0+50x40}
      - {series: 'driftd_records_total{job="driftd", outcome="predicted"}', values: 0+1000x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdRejectingRecords
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "More than 1% of records are rejected."}
  - name: DriftdRejectingRecords stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_records_total{job="driftd", outcome="rejected"}', values: 0+1x40}
      - {series: 'driftd_records_total{job="driftd", outcome="predicted"}', values: 0+1000x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdRejectingRecords
        exp_alerts: []
  - name: DriftdNotLearning fires
    interval: 1m
    input_series:
      - {series: 'driftd_labels_total{job="driftd", outcome="learned"}', values: 7x40}
      - {series: 'driftd_records_total{job="driftd", outcome="predicted"}', values: 0+1000x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdNotLearning
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "Records come, but no label is learned."}
  - name: DriftdNotLearning stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_labels_total{job="driftd", outcome="learned"}', values: 0+10x40}
      - {series: 'driftd_records_total{job="driftd", outcome="predicted"}', values: 0+1000x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdNotLearning
        exp_alerts: []
  - name: DriftdWorseThanLastLabel fires
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="relative-mae", term="absolute_error", horizon="window"}', values: 200x40}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="relative-mae", term="persistent_error", horizon="window"}', values: 100x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdWorseThanLastLabel
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "Repeating the last label would do better than the model."}
  - name: DriftdWorseThanLastLabel stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="relative-mae", term="absolute_error", horizon="window"}', values: 90x40}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="relative-mae", term="persistent_error", horizon="window"}', values: 100x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdWorseThanLastLabel
        exp_alerts: []
  - name: DriftdWidespreadDrift fires
    interval: 1m
    input_series:
      - {series: 'driftd_alarms_total{job="driftd", detector="adwin"}', values: 0+5x40}
      - {series: 'driftd_keys{job="driftd", place="memory"}', values: 100x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdWidespreadDrift
        exp_alerts:
          - exp_labels: {job: driftd, severity: info}
            exp_annotations: {summary: "Many keys have raised drift alarms."}
  - name: DriftdWidespreadDrift stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_alarms_total{job="driftd", detector="adwin"}', values: 3x40}
      - {series: 'driftd_keys{job="driftd", place="memory"}', values: 100x40}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdWidespreadDrift
        exp_alerts: []
  - name: DriftdFeatureDrift fires
    interval: 1m
    input_series:
      - {series: 'driftd_feature_drift_alarms_total{job="driftd", field="load"}', values: 0x20 1x20}
      - {series: 'driftd_feature_drift_alarms_total{job="driftd", field="calm"}', values: 0x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdFeatureDrift
        exp_alerts:
          - exp_labels: {job: driftd, field: load, severity: warning}
            exp_annotations: {summary: "A field, or the prediction, has changed its behaviour."}
  - name: DriftdFeatureDrift stays quiet when an old count moves to another worker
    interval: 1m
    input_series:
      - {series: 'driftd_feature_drift_alarms_total{job="driftd", instance="a", field="load"}', values: 3x20 stale}
      - {series: 'driftd_feature_drift_alarms_total{job="driftd", instance="b", field="load"}', values: _x20 3x20}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdFeatureDrift
        exp_alerts: []
  - name: DriftdPredictorFailing fires
    interval: 1m
    input_series:
      - {series: 'driftd_predictor_faults_total{job="driftd", predictor="net"}', values: 0+20x42}
      - {series: 'driftd_records_total{job="driftd", outcome="predicted"}', values: 0+1000x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdPredictorFailing
        exp_alerts:
          - exp_labels: {job: driftd, predictor: net, severity: warning}
            exp_annotations: {summary: "A predictor fails on more than 1% of records."}
  - name: DriftdPredictorFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_predictor_faults_total{job="driftd", predictor="net"}', values: 0+5x42}
      - {series: 'driftd_records_total{job="driftd", outcome="predicted"}', values: 0+1000x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdPredictorFailing
        exp_alerts: []
  - name: DriftdWorseThanBaseline fires
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="gain", term="own_loss", horizon="window"}', values: 120x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="gain", term="baseline_loss", horizon="window"}', values: 100x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdWorseThanBaseline
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "The baseline would do better than the model."}
  - name: DriftdWorseThanBaseline stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="gain", term="own_loss", horizon="window"}', values: 105x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="gain", term="baseline_loss", horizon="window"}', values: 100x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdWorseThanBaseline
        exp_alerts: []
  - name: DriftdForecastWorseThanNaive fires
    interval: 1m
    input_series:
      - {series: 'driftd_forecast_terms{job="driftd", lead="1d", term="absolute_error", horizon="window"}', values: 120x42}
      - {series: 'driftd_forecast_terms{job="driftd", lead="1d", term="naive_error", horizon="window"}', values: 100x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdForecastWorseThanNaive
        exp_alerts:
          - exp_labels: {job: driftd, lead: 1d, severity: warning}
            exp_annotations: {summary: "The seasonal naive rule would do better than a forecast."}
  - name: DriftdForecastWorseThanNaive stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_forecast_terms{job="driftd", lead="1d", term="absolute_error", horizon="window"}', values: 105x42}
      - {series: 'driftd_forecast_terms{job="driftd", lead="1d", term="naive_error", horizon="window"}', values: 100x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdForecastWorseThanNaive
        exp_alerts: []
  - name: DriftdMiscalibrated fires when too many are predicted
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_yes", horizon="window"}', values: 60x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="yes", horizon="window"}', values: 20x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_no", horizon="window"}', values: 940x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="no", horizon="window"}', values: 980x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="third", horizon="window"}', values: 0x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdMiscalibrated
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "A class is predicted over twice, or under half, as often as it comes."}
  - name: DriftdMiscalibrated fires when too few of the other class are predicted
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_yes", horizon="window"}', values: 980x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="yes", horizon="window"}', values: 940x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_no", horizon="window"}', values: 20x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="no", horizon="window"}', values: 60x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="third", horizon="window"}', values: 0x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdMiscalibrated
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "A class is predicted over twice, or under half, as often as it comes."}
  - name: DriftdMiscalibrated stays quiet for a handful
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_yes", horizon="window"}', values: 6x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="yes", horizon="window"}', values: 1x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_no", horizon="window"}', values: 994x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="no", horizon="window"}', values: 999x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="third", horizon="window"}', values: 0x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdMiscalibrated
        exp_alerts: []
  - name: DriftdMiscalibrated stays quiet for three classes
    interval: 1m
    input_series:
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_yes", horizon="window"}', values: 60x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="yes", horizon="window"}', values: 20x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="expected_no", horizon="window"}', values: 440x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="no", horizon="window"}', values: 480x42}
      - {series: 'driftd_evaluation_terms{job="driftd", evaluator="calibration", term="third", horizon="window"}', values: 500x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdMiscalibrated
        exp_alerts: []
  - name: DriftdLabelsTooLate fires
    interval: 1m
    input_series:
      - {series: 'driftd_labels_total{job="driftd", outcome="late"}', values: 0+4x42}
      - {series: 'driftd_labels_total{job="driftd", outcome="learned"}', values: 0+1000x42}
      - {series: 'driftd_labels_total{job="driftd", outcome="defaulted"}', values: 0+980x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdLabelsTooLate
        exp_alerts:
          - exp_labels: {job: driftd, severity: warning}
            exp_annotations: {summary: "Many labels come after their records have taken the default."}
  - name: DriftdLabelsTooLate stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_labels_total{job="driftd", outcome="late"}', values: 0+1x42}
      - {series: 'driftd_labels_total{job="driftd", outcome="learned"}', values: 0+1000x42}
      - {series: 'driftd_labels_total{job="driftd", outcome="defaulted"}', values: 0+980x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdLabelsTooLate
        exp_alerts: []
  - name: DriftdOnlyDefaults fires
    interval: 1m
    input_series:
      - {series: 'driftd_labels_total{job="driftd", outcome="learned"}', values: 0+1002x120 121240+1000x90}
      - {series: 'driftd_labels_total{job="driftd", outcome="defaulted"}', values: 0+1000x211}
    alert_rule_test:
      - eval_time: 205m
        alertname: DriftdOnlyDefaults
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "No label has come for an hour, so every record is learned with the default."}
  - name: DriftdOnlyDefaults stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_labels_total{job="driftd", outcome="learned"}', values: 0+1001x211}
      - {series: 'driftd_labels_total{job="driftd", outcome="defaulted"}', values: 0+1000x211}
    alert_rule_test:
      - eval_time: 205m
        alertname: DriftdOnlyDefaults
        exp_alerts: []
  - name: DriftdOnlyDefaults stays quiet where labels have always been few
    interval: 1m
    input_series:
      - {series: 'driftd_labels_total{job="driftd", outcome="learned"}', values: 0+1000x60 61003+1000x150}
      - {series: 'driftd_labels_total{job="driftd", outcome="defaulted"}', values: 0+1000x211}
    alert_rule_test:
      - eval_time: 205m
        alertname: DriftdOnlyDefaults
        exp_alerts: []
  - name: DriftdServerDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="driftd"}', values: 1 1 0x40}
      - {series: 'driftd_serve_predictions_total{job="driftd"}', values: 0 0}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdServerDown
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "A server cannot be scraped."}
  - name: DriftdServerDown fires when every target has vanished
    interval: 1m
    input_series:
      - {series: 'up{job="driftd"}', values: 1 1 stale}
      - {series: 'driftd_serve_predictions_total{job="driftd"}', values: 0 0}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdServerDown
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "A server cannot be scraped."}
  - name: DriftdServerDown stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="driftd"}', values: 1x42}
      - {series: 'driftd_serve_predictions_total{job="driftd"}', values: 0 0}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdServerDown
        exp_alerts: []
  - name: DriftdServerErrors fires
    interval: 1m
    input_series:
      - {series: 'driftd_serve_requests_total{job="driftd", status="200"}', values: 0+100x42}
      - {series: 'driftd_serve_requests_total{job="driftd", status="503"}', values: 0+5x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdServerErrors
        exp_alerts:
          - exp_labels: {job: driftd, severity: critical}
            exp_annotations: {summary: "More than 1% of requests fail on the server's side."}
  - name: DriftdServerErrors stays quiet for a client's mistakes
    interval: 1m
    input_series:
      - {series: 'driftd_serve_requests_total{job="driftd", status="200"}', values: 0+100x42}
      - {series: 'driftd_serve_requests_total{job="driftd", status="422"}', values: 0+5x42}
      - {series: 'driftd_serve_requests_total{job="driftd", status="503"}', values: 0x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdServerErrors
        exp_alerts: []
  - name: DriftdServerStale fires
    interval: 1m
    input_series:
      - {series: 'driftd_serve_model_age_seconds{job="driftd", instance="a", partition="0"}', values: 4000+60x42}
      - {series: 'driftd_serve_model_age_seconds{job="driftd", instance="a", partition="1"}', values: 4000+60x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdServerStale
        exp_alerts:
          - exp_labels: {job: driftd, instance: a, severity: warning}
            exp_annotations: {summary: "A server has had no new checkpoint for an hour."}
  - name: DriftdServerStale stays quiet
    interval: 1m
    input_series:
      - {series: 'driftd_serve_model_age_seconds{job="driftd", instance="a", partition="0"}', values: 4000+60x42}
      - {series: 'driftd_serve_model_age_seconds{job="driftd", instance="a", partition="1"}', values: 10x42}
    alert_rule_test:
      - eval_time: 38m
        alertname: DriftdServerStale
        exp_alerts: []
