pub mod helm;
pub mod monitoring;
pub mod pod;

use plumbline_lab::scenarios::{
    ConfigChurn, ForcedPod, LeakingChildren, ReleasedPods, RemovedApiUse, Scenario, crds,
};
use plumbline_lab::{Lab, Query};

pub fn lab_for_scenarios() -> Lab {
    Lab::builder().crds(crds()).start()
}

/// Gives the findings to expect.
pub fn stage_the_five_faults(lab: &Lab) -> [Query; 5] {
    [
        LeakingChildren::stage(lab, "descheduler").expected(),
        ForcedPod::stage(lab, "marketplace").expected(),
        ReleasedPods::stage(lab, "frontend").expected(),
        ConfigChurn::stage(lab, "controllers").expected(),
        RemovedApiUse::stage(lab, "autoscaler").expected(),
    ]
}
