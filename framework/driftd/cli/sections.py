"""Groups the options in a long ``--help`` by their purpose."""

import click

_SECTIONS = {
    "Most people need": "--topic --target --task --time --key --horizon --anomalies --output-topic --report",
    "Topics": "--group --alerts-topic --dead-letter-topic --topic-setting --merge-partitions",
    "Server": "--host --port --max-body",
    "Output": "--output --predictions --json --csv --explain",
    "Reading": "--format --sort --partitions --until-end --max-rejected "
    "--from-offset --to-offset --from-time --to-time --count",
    "Fields": "--positive --features --ignore --categorical --text --missing --weight --baseline",
    "Time": "--timestamp --time-format --timezone --speed --rate",
    "Windows": "--every --aggregate --grace",
    "Labels": "--id --labels-topic --label-delay --label-timeout --label-default --max-waiting --skip-labels",
    "Model": "--model --period --quantiles --bounds",
    "Forecasts": "--known --holidays --plans --total",
    "Anomalies": "--anomaly-rate --detector",
    "Parts of the model": "--feature-map --predictor --forecaster --stage --drift --step --proxy --weighter --raw",
    "Evaluation": "--evaluator --validation --challenger --promote --eval-window --eval-fading",
    "State": "--state-dir --warm-start --checkpoint-interval --exactly-once --max-keys --key-expiry --migrate",
    "Monitoring": "--metrics-host --metrics-port --watch-key --log-format",
    "Connection": "--brokers --properties -X",
    "Plugins": "--plugin --allow-pickle --interpret",
}
"""The flags under each heading, in the order in which both are shown."""
_OTHERS = "Other options"


class SectionedCommand(click.Command):
    """A command whose help lists its options under headings. An option that no heading names comes last."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        rows = {option.opts[0]: row for option in options if (row := option.get_help_record(ctx))}
        sections = {
            heading: [rows.pop(flag) for flag in flags.split() if flag in rows] for heading, flags in _SECTIONS.items()
        }
        sections[_OTHERS] = list(rows.values())
        for heading, own in sections.items():
            if own:
                with formatter.section(heading):
                    formatter.write_dl(own)
