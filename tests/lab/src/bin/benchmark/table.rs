//! The results, as Markdown.

use std::fmt;

#[derive(Default)]
pub struct Table {
    targets: Vec<String>,
    others: Vec<String>,
    pub missed: usize,
}

impl Table {
    /// `holds` is `None` where this run cannot tell.
    pub fn target(&mut self, measure: &str, measured: String, target: &str, holds: Option<bool>) {
        self.missed += usize::from(holds == Some(false));
        let verdict = holds.map_or("needs --peer", |holds| if holds { "yes" } else { "NO" });
        eprintln!("  {measure}: {measured}");
        self.targets.push(format!("| {measure} | {measured} | {target} | {verdict} |"));
    }

    /// A figure without a target.
    pub fn note(&mut self, measure: &str, measured: String) {
        eprintln!("  {measure}: {measured}");
        self.others.push(format!("| {measure} | {measured} |"));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "| Measure | Measured | Target | Holds |\n|---|---|---|---|")?;
        writeln!(out, "{}\n", self.targets.join("\n"))?;
        write!(out, "| Measure | Measured |\n|---|---|\n{}", self.others.join("\n"))
    }
}

/// The smallest value that `percent` of them do not exceed.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}
