//! What the dashboards show of a real Prometheus, after Grafana's own transformations and display
//! processor. `dashboards/preview` runs those.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::{env, fmt};

use plumbline_lab::{PATIENCE, Process, Scratch, Value, json, poll, tool};
use serde::Deserialize;

use crate::install::support::monitoring::Prometheus;
use crate::support::{in_repository, read, run};

pub const DASHBOARDS: [&str; 5] = ["overview", "ownership", "storms", "loops", "upgrade"];
/// In pixels. A window of 1,560 has about this much left beside Grafana's menu.
const SMALL_LAPTOP: u32 = 1280;

pub fn shipped(name: &str) -> Value {
    serde_json::from_str(&read(&format!("dashboards/{name}.json"))).unwrap()
}

fn node(script: &Path) -> Command {
    let mut command = Command::new(tool("node"));
    command.arg(script);
    command
}

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = in_repository("dashboards/preview");
    let compiler = folder.join("node_modules/.bin/tsc");
    assert!(compiler.exists(), "{} is missing: run `scripts/tools all`", compiler.display());
    run(node(&compiler).current_dir(&folder));
    folder.join("build")
});

/// One for all tests, since Grafana's code takes seconds to load.
static DESCRIBER: LazyLock<Mutex<Process>> = LazyLock::new(|| {
    let mut command = node(&PROGRAMS.join("describe.js"));
    Mutex::new(Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())))
});

fn describe(visit: &Value) -> Dashboard {
    let mut answer = String::new();
    {
        let mut process = DESCRIBER.lock().unwrap();
        let child = process.child();
        child.stdin.as_mut().unwrap().write_all(format!("{visit}\n").as_bytes()).unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
    }
    let answer: Result<Dashboard, String> =
        serde_json::from_str(&answer).unwrap_or_else(|error| panic!("{error}: {answer}"));
    answer.unwrap_or_else(|error| panic!("{error}"))
}

#[derive(Deserialize)]
pub struct Dashboard {
    pub title: String,
    pub variables: BTreeMap<String, Variable>,
    pub panels: Vec<Panel>,
}

#[derive(Deserialize)]
pub struct Variable {
    pub options: Vec<String>,
}

/// A stat or a graph has one row, with a column for each series.
#[derive(Deserialize)]
pub struct Panel {
    pub title: String,
    pub kind: String,
    pub width: usize,
    /// What it says in place of rows.
    pub empty: Option<String>,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Deserialize)]
pub struct Column {
    pub title: String,
    pub width: Option<usize>,
}

#[derive(Deserialize)]
pub struct Cell {
    pub text: String,
    pub color: String,
    pub link: Option<String>,
}

impl Dashboard {
    #[track_caller]
    pub fn panel(&self, title: &str) -> &Panel {
        let panel = self.panels.iter().find(|panel| panel.title == title);
        panel.unwrap_or_else(|| panic!("no panel is called {title}:\n{self}"))
    }

    /// Such as `0 [green]`.
    #[track_caller]
    pub fn stat(&self, title: &str) -> String {
        self.panel(title).rows[0][0].to_string()
    }

    /// The clusters that the first panel names, such as `north: Plumbline down [red]`.
    pub fn coverage(&self) -> Vec<String> {
        let Panel { columns, rows, .. } = &self.panels[0];
        let named =
            columns.iter().zip(&rows[0]).map(|(name, cell)| format!("{}: {cell}", name.title));
        sorted(named.collect())
    }

    /// The titles of the panels that show anything in this colour.
    pub fn in_color(&self, color: &str) -> Vec<&str> {
        let has_it = |panel: &&Panel| panel.rows.iter().flatten().any(|cell| cell.color == color);
        self.panels.iter().filter(has_it).map(|panel| panel.title.as_str()).collect()
    }
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

impl Panel {
    /// From the top. None if there is no such column.
    pub fn column(&self, title: &str) -> Vec<&Cell> {
        let index = self.columns.iter().position(|column| column.title == title);
        self.rows.iter().filter_map(|row| Some(&row[index?])).collect()
    }

    /// These columns of each row, such as `east | 2 [red]`.
    pub fn lines(&self, titles: &[&str]) -> Vec<String> {
        let columns = Vec::from_iter(titles.iter().map(|title| self.column(title)));
        let line = |row| {
            let cells = columns.iter().filter_map(|cells| cells.get(row).map(ToString::to_string));
            cells.collect::<Vec<_>>().join(" | ")
        };
        (0..self.rows.len()).map(line).collect()
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.color.as_str() {
            "text" => write!(out, "{}", self.text),
            color => write!(out, "{} [{color}]", self.text),
        }
    }
}

impl fmt::Display for Dashboard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.title)?;
        for panel in &self.panels {
            let titles = Vec::from_iter(panel.columns.iter().map(|column| column.title.as_str()));
            writeln!(out, "  {}: {}", panel.title, titles.join(" | "))?;
            for line in panel.lines(&titles).iter().take(20) {
                writeln!(out, "    {line:?}")?;
            }
        }
        Ok(())
    }
}

/// A data source, and the values that were chosen for the variables.
#[derive(Clone)]
pub struct Grafana {
    prometheus: String,
    variables: Value,
}

impl Grafana {
    pub fn on(prometheus: &Prometheus) -> Self {
        Self { prometheus: prometheus.url(), variables: json!({}) }
    }

    pub fn choose(&self, variable: &str, values: &[&str]) -> Self {
        let mut chosen = self.clone();
        chosen.variables[variable] = json!(values);
        chosen
    }

    fn visit(&self, dashboard: &Value, window_width: u32, from: &str) -> Value {
        json!({
            "prometheus": self.prometheus, "dashboard": dashboard, "variables": self.variables,
            "from": from, "windowWidth": window_width,
        })
    }

    pub fn open_json(&self, dashboard: &Value) -> Dashboard {
        describe(&self.visit(dashboard, SMALL_LAPTOP, "now-5m"))
    }

    pub fn open(&self, name: &str) -> Dashboard {
        self.open_json(&shipped(name))
    }

    /// Reloads the dashboard until it satisfies `condition`.
    #[track_caller]
    pub fn wait_for(&self, name: &str, condition: impl Fn(&Dashboard) -> bool) -> Dashboard {
        match poll(PATIENCE, || Some(self.open(name)).filter(&condition)) {
            Some(dashboard) => dashboard,
            None => panic!("waited {PATIENCE:?} in vain. It shows {}", self.open(name)),
        }
    }

    /// Draws every dashboard, if `scripts/draw-dashboards` runs the test.
    pub fn draw(&self, scene: &str) {
        let Some(folder) = env::var_os("PLUMBLINE_PICTURES") else { return };
        let pictures = DASHBOARDS.map(|name| (name, SMALL_LAPTOP)).into_iter();
        let visits = pictures.chain([("overview", 1560)]).map(|(name, width)| {
            let path = Path::new(&folder).join(format!("{scene}-{name}-{width}.png"));
            (path.display().to_string(), self.visit(&shipped(name), width, "now-2m"))
        });
        let scratch = Scratch::new();
        let visits = scratch.write("visits.json", Value::Object(visits.collect()).to_string());
        run(node(&PROGRAMS.join("draw.js")).arg(tool("chromium")).arg(visits));
    }
}
