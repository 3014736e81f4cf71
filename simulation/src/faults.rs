//! What goes wrong. Faults overlap: not every one is healed before the next.

use std::time::Duration;

use rocketmq_common::Clock;
use rocketmq_store::{FileName, Folder};
use serde::{Deserialize, Serialize};

use self::Fault::*;
use crate::cluster::Cluster;
use crate::hosts::{CONTROLLERS, Machine};

/// What happens to one broker, most often the master, or to the leading controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fault {
    Isolated,
    CutFromControllers,
    CutFromPeer,
    /// It keeps one replica, and the two lose everybody else: what tempts a master most.
    Split,
    OneWayLoss,
    Paused,
    Killed,
    Drained,
    PowerCut,
    /// Of every broker and controller.
    Blackout,
    ClockSkew,
    DiskReplaced,
    BitFlipped,
    ControllerIsolated,
    ControllerPaused,
    ControllerKilled,
}

#[rustfmt::skip]
const ALL: [Fault; 16] = [
    Isolated, CutFromControllers, CutFromPeer, Split, OneWayLoss, Paused, Killed, Drained, PowerCut,
    Blackout, ClockSkew, DiskReplaced, BitFlipped, ControllerIsolated, ControllerPaused,
    ControllerKilled,
];

pub fn inflict(cluster: &mut Cluster, count: usize) -> Result<Vec<Fault>, String> {
    let harms_a_disk = |fault: &Fault| matches!(fault, DiskReplaced | BitFlipped);
    let mut inflicted = Vec::new();
    while inflicted.len() < count {
        let fault = ALL[fastrand::usize(..ALL.len())];
        // Damage can lie unnoticed, and a group of two may be left with only that copy.
        if fault == BitFlipped && cluster.machines.len() == 2 && inflicted.len() + 1 < count {
            continue;
        }
        // Losing a disk can be survived only once, and while the others have everything.
        if harms_a_disk(&fault) {
            if inflicted.iter().any(harms_a_disk) {
                continue;
            }
            cluster.recover()?;
        }
        strike(cluster, fault)?;
        inflicted.push(fault);
        cluster.run_for(fastrand::u64(50..4500))?;
        // A flip in the very last write looks like a torn one, until the node has met a peer.
        if fault == BitFlipped {
            cluster.recover()?;
        } else if fastrand::u8(..3) > 0 {
            cluster.heal();
            cluster.run_for(fastrand::u64(..1200))?;
        }
    }
    Ok(inflicted)
}

fn strike(cluster: &mut Cluster, fault: Fault) -> Result<(), String> {
    let size = cluster.machines.len();
    let victim = cluster.master().filter(|_| fastrand::u8(..3) > 0);
    let victim = victim.unwrap_or(fastrand::usize(..size));
    let machine = cluster.machines[victim].clone();
    let (name, peer) =
        (machine.name, cluster.machines[(victim + fastrand::usize(1..size)) % size].name);
    let leads = |at: &usize| {
        cluster.controllers[*at].controller.borrow().as_ref().is_some_and(|it| it.is_leader())
    };
    let leader = (0..3).find(leads).unwrap_or(fastrand::usize(..3));
    let controller = CONTROLLERS[leader];
    cluster.note(format_args!("{fault:?} {name} ({peer}, {controller})"));

    match fault {
        Isolated => set_apart(cluster, &[name]),
        CutFromControllers => CONTROLLERS.iter().for_each(|&it| cluster.sim.partition(name, it)),
        CutFromPeer => cluster.sim.partition(name, peer),
        Split => set_apart(cluster, &[name, peer]),
        OneWayLoss => {
            let other = [peer, controller][fastrand::usize(..2)];
            let (from, to) = if fastrand::bool() { (name, other) } else { (other, name) };
            cluster.sim.partition_oneway(from, to);
        }
        Paused => {
            hold(cluster, name);
            machine.orders.send_modify(|orders| orders.paused = true);
        }
        Killed => kill(cluster, &machine),
        Drained => {
            machine.orders.send_modify(|orders| orders.leaving = true);
            cluster.run_for(fastrand::u64(..1500))?;
            kill(cluster, &machine);
        }
        PowerCut => cut_power(cluster, victim..victim + 1)?,
        Blackout => {
            cut_power(cluster, 0..size)?;
            (0..3).for_each(|at| kill_controller(cluster, at));
        }
        ClockSkew => {
            let skew = Duration::from_millis(fastrand::u64(..20_000));
            if fastrand::bool() {
                machine.clock.borrow().advance(skew);
            } else {
                machine.clock.replace_with(|clock| Clock::manual(clock.now() - skew));
                kill(cluster, &machine);
            }
        }
        DiskReplaced => {
            kill(cluster, &machine);
            machine.disk.take();
            machine.users.take();
        }
        BitFlipped => {
            kill(cluster, &machine);
            flip_a_bit(&machine);
        }
        ControllerIsolated => set_apart(cluster, &[controller]),
        ControllerPaused => hold(cluster, controller),
        ControllerKilled => kill_controller(cluster, leader),
    }
    Ok(())
}

fn set_apart(cluster: &Cluster, side: &[&str]) {
    for other in cluster.hosts().into_iter().filter(|host| !side.contains(host)) {
        side.iter().for_each(|&host| cluster.sim.partition(host, other));
    }
}

/// Nothing is lost, and all of it arrives late.
fn hold(cluster: &Cluster, host: &str) {
    let others = cluster.hosts().into_iter().filter(|&other| other != host);
    others.for_each(|other| cluster.sim.hold(host, other));
}

fn stop(cluster: &mut Cluster, host: &'static str) {
    cluster.sim.crash(host);
    cluster.down.retain(|&other| other != host);
    cluster.down.push(host);
}

fn kill_controller(cluster: &mut Cluster, at: usize) {
    stop(cluster, CONTROLLERS[at]);
    cluster.controllers[at].controller.take();
}

fn kill(cluster: &mut Cluster, machine: &Machine) {
    machine.disk.replace_with(|disk| disk.after_kill());
    stop(cluster, machine.name);
    machine.node.take();
    machine.orders.send_modify(|orders| orders.leaving = false);
}

/// Each disk stops in the middle of some write, and then the machines vanish without a word.
fn cut_power(cluster: &mut Cluster, brokers: std::ops::Range<usize>) -> Result<(), String> {
    let machines = cluster.machines[brokers].to_vec();
    for machine in &machines {
        let disk = machine.disk.borrow();
        disk.halt_at(disk.steps() + fastrand::u64(..4));
    }
    cluster.run_for(200)?;
    for machine in &machines {
        set_apart(cluster, &[machine.name]);
        kill(cluster, machine);
        machine.disk.replace_with(|disk| disk.after_power_cut(fastrand::u64(..)));
    }
    Ok(())
}

fn flip_a_bit(machine: &Machine) {
    let disk = machine.disk.borrow();
    let mut files = disk.files(Folder::Log);
    files.retain(|name| matches!(name, FileName::Segment(_)));
    let flip = |file: &mut Vec<u8>| {
        let written = file.iter().rposition(|&byte| byte != 0).unwrap_or(0);
        file[fastrand::usize(..=written)] ^= 1 << fastrand::u8(..8);
    };
    disk.tamper(files[fastrand::usize(..files.len())], flip).expect("it was just listed");
}
