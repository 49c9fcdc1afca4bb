//! "Which cluster and which team block release 1.N?", asked of a real Prometheus.

use plumbline_lab::{Scratch, json};

use crate::install::support::grafana::{Grafana, sorted};
use crate::install::support::monitoring::{Prometheus, target};
use crate::install::support::{old_writes, serve_dump};

#[test]
fn the_dashboard_names_the_clusters_and_teams_that_block_any_release() {
    let folder = Scratch::new();
    let east = old_writes(&[
        ["shop", "retail", "policy/v1beta1", "PodDisruptionBudget"],
        ["bank", "payments", "autoscaling/v2beta2", "HorizontalPodAutoscaler"],
    ]);
    let west = old_writes(&[
        ["bank", "payments", "resource.k8s.io/v1beta1", "ResourceClaim"],
        ["shop", "retail", "policy/v1", "PodDisruptionBudget"],
    ]);
    let [east, west] =
        [("east", east), ("west", west)].map(|(name, dump)| serve_dump(&folder, name, &dump));
    let replica = |port, pod, cluster| target(port, pod, json!({"cluster": cluster}));
    let targets = [
        replica(east.port(), "a", "east"),
        replica(east.port(), "b", "east"),
        replica(west.port(), "c", "west"),
    ];
    let prometheus = Prometheus::start(&targets, None);
    // Until the first scrape, PlumblineDown was pending for a cluster without a name.
    prometheus.wait_for_evaluation();
    let grafana = Grafana::on(&prometheus);

    // It opens on the release after the clusters' own.
    let opened = grafana.open("upgrade");
    assert_eq!(opened.variables["minor"].options, ["23", "25", "26", "38"]);
    assert_eq!(
        sorted(
            opened.panel("Blockers of 1.23 by cluster").lines(&["Cluster", "Release", "Target"])
        ),
        ["east | 1.22 | 1.23", "west | 1.22 | 1.23"]
    );

    let blockers = |grafana: &Grafana, minor: &str| {
        let dashboard = grafana.choose("minor", &[minor]).open("upgrade");
        let columns = ["Cluster", "Team", "Namespace", "API", "Removed in", "Blockers"];
        let teams = dashboard.panel(&format!("Blockers of 1.{minor} by team")).lines(&columns);
        let clusters = dashboard.panel(&format!("Blockers of 1.{minor} by cluster"));
        (sorted(teams), sorted(clusters.lines(&["Cluster", "Blockers"])))
    };
    let pdb = "east | retail | shop | poddisruptionbudgets.v1beta1.policy | 1.25 | 1 [orange]";
    let hpa =
        "east | payments | bank | horizontalpodautoscalers.v2beta2.autoscaling | 1.26 | 1 [orange]";
    let claim =
        "west | payments | bank | resourceclaims.v1beta1.resource.k8s.io | 1.38 | 1 [orange]";
    // A dump has no record of calls, so it cannot vouch for a zero.
    for (minor, teams, clusters) in [
        ("24", vec![], ["east | 0 seen [gray]", "west | 0 seen [gray]"]),
        ("25", vec![pdb], ["east | 1 [orange]", "west | 0 seen [gray]"]),
        ("37", vec![hpa, pdb], ["east | 2 [orange]", "west | 0 seen [gray]"]),
        ("100", vec![hpa, pdb, claim], ["east | 2 [orange]", "west | 1 [orange]"]),
    ] {
        let shown = blockers(&grafana, minor);
        assert_eq!(shown.0, teams, "1.{minor}");
        assert_eq!(shown.1, clusters, "1.{minor}");
    }
    assert_eq!(blockers(&grafana.choose("team", &["payments"]), "38").0, [hpa, claim]);
}
