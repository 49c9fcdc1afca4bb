//! Every test of the built binary. They are one program, so that they share control planes, and
//! those that only wait run beside those that compute.

mod cli;
mod cluster;
mod faults;
mod harness;
mod install;
mod offline;
mod support;

/// Tests start in the order of their names, and this one sorts first. These files take longest, or
/// replay the shared audit log and so are cheaper while it is short.
#[path = "."]
mod _slow {
    mod cli {
        mod live_page;
    }
    mod cluster {
        mod healthy;
        mod runaway_growth;
        mod write_loop;
    }
    mod faults {
        mod balancers;
        mod restarts;
    }
    mod install {
        mod role;
        mod upgrades;
    }
    mod offline {
        mod kubectl;
        mod who;
    }
}
