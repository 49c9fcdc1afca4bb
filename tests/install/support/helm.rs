use std::path::Path;
use std::process::Command;

use plumbline_lab::objects::Object;
use plumbline_lab::{Lab, Scratch, User, Value, json, tool};

use crate::support::{in_repository, run, try_run};

/// Runs helm on the chart. It sees no cluster but the one that it is given.
pub fn helm(args: &[&str], values: &Value, kubeconfig: Option<&Path>) -> Result<String, String> {
    helm_on("manifests/chart", args, values, kubeconfig)
}

pub fn helm_on(
    chart: &str,
    args: &[&str],
    values: &Value,
    kubeconfig: Option<&Path>,
) -> Result<String, String> {
    let home = Scratch::new();
    let mut command = Command::new(tool("helm"));
    command.env_clear().env("HOME", home.path()).envs(kubeconfig.map(|path| ("KUBECONFIG", path)));
    // It ends before it has used much memory, and collecting that is a quarter of its CPU time.
    command.env("GOGC", "off");
    command.args(args).arg(in_repository(chart));
    try_run(command.arg("--values").arg(home.write("values.json", values.to_string())))
}

pub fn try_render(values: &Value) -> Result<String, String> {
    helm(&["template", "--namespace=plumbline", "--kube-version=1.30.0", "plumbline"], values, None)
}

pub fn render(values: &Value) -> Vec<Value> {
    let yaml = try_render(values).unwrap_or_else(|error| panic!("{values}: {error}"));
    serde_saphyr::from_multiple(&yaml).expect("helm's output is YAML")
}

/// Installs or upgrades the release `name`, in the namespace `name`.
pub fn install(lab: &Lab, name: &str, values: &Value) {
    let args = ["upgrade", "--install", "--create-namespace", "--namespace", name, name];
    helm(&args, values, Some(&lab.kubeconfig(&User::person("admin"))))
        .unwrap_or_else(|error| panic!("{error}"));
}

/// Has the API server validate the chart's objects, and stores none.
pub fn dry_run(lab: &Lab, values: &Value) {
    let folder = Scratch::new();
    let file =
        folder.write("rendered.yaml", try_render(values).unwrap_or_else(|error| panic!("{error}")));
    let strictly =
        ["create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f"];
    run(lab.kubectl_command(&User::person("admin")).args(strictly).arg(file));
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

/// The rules that the chart makes, as a Prometheus rule file has them.
pub fn rules(values: Value) -> Value {
    let objects = render(&values.with(json!({"prometheusRule": {"enabled": true}})));
    of_kind(&objects, "PrometheusRule")[0]["spec"].clone()
}

/// Runs promtool's `cases` on the chart's rules, and on series that have a value for each minute.
pub fn test_rules(values: Value, series: &[(&str, &str)], cases: Value) {
    let folder = Scratch::new();
    let series = series.iter().map(|(series, values)| json!({"series": series, "values": values}));
    let test = json!({
        "rule_files": [folder.write("rules.yaml", rules(values).to_string())],
        "tests": [cases.with(json!({"interval": "1m", "input_series": Value::from_iter(series)}))],
    });
    let file = folder.write("test.yaml", test.to_string());
    run(Command::new(tool("promtool")).args(["test", "rules"]).arg(file));
}
