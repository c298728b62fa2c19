import re

import pytest
import yaml
from prometheus_client import generate_latest

from paddlecrew.controller.metrics import REASONS, REGISTRY
from tests.chart.helm import CHART, render
from tests.chart.promtool import promtool

pytestmark = pytest.mark.slow

WELL = {
    "paddlecrew_in_control": "1+0x30",
    'paddlecrew_api_requests_total{code="200"}': "0+100x30",
    'paddlecrew_api_requests_total{code="409"}': "0+100x30",
    "paddlecrew_queued_jobs": "3+0x30",
    'paddlecrew_restarts_total{reason="PythonException"}': "0+9x30",
}
ILL = {
    "PaddlecrewOperatorDown": {"paddlecrew_in_control": "1 0+0x29"},
    "PaddlecrewApiErrors": {'paddlecrew_api_requests_total{code="none"}': "0+50x30"},
    "PaddlecrewBacklog": {"paddlecrew_queued_jobs": "99+0x30"},
    "PaddlecrewNodesFailJobs": {'paddlecrew_restarts_total{reason="NodeLost"}': "0+1x30"},
}


def test_each_alert_fires_for_its_own_trouble_and_for_no_other(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(yaml.dump(render({"monitoring": {"alerts": True}})["PrometheusRule"]["spec"]))
    promtool("check", "rules", rules)

    def case(series, firing):
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "25m"}
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in (WELL | series).items()],
            "promql_expr_test": [query | {"exp_samples": samples}],
        }

    cases = [case({}, []), *(case(series, [alert]) for alert, series in ILL.items())]
    (tmp_path / "test.yaml").write_text(yaml.dump({"rule_files": [str(rules)], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yaml")


def test_the_rules_name_only_metrics_and_reasons_that_exist():
    text, exposed = (CHART / "files/alerts.yaml").read_text(), generate_latest(REGISTRY).decode()
    assert set(re.findall(r"paddlecrew_\w+", text)) <= set(re.findall(r"# TYPE (\w+)", exposed))
    assert set(re.search(r'reason=~"(.*?)"', text)[1].split("|")) <= REASONS
