//! What goes wrong. Faults overlap: only now and then is everything healed before the next.

use std::time::Duration;

use rocketmq_common::Clock;
use rocketmq_store::{FileName, Folder};

use crate::cluster::{BROKERS, CONTROLLERS, Cluster};

pub fn inflict(cluster: &mut Cluster, count: usize) -> Result<(), String> {
    let mut has_lost_a_disk = false;
    for _ in 0..count {
        let broker =
            cluster.master().filter(|_| fastrand::u8(..3) > 0).unwrap_or(fastrand::usize(..3));
        let leads =
            |at: &usize| cluster.controllers[*at].borrow().as_ref().is_some_and(|c| c.is_leader());
        let controller = CONTROLLERS[(0..3).find(leads).unwrap_or(fastrand::usize(..3))];
        let (name, other) = (BROKERS[broker], BROKERS[(broker + fastrand::usize(1..3)) % 3]);
        let everybody_but =
            |host| [CONTROLLERS, BROKERS].concat().into_iter().filter(move |&h| h != host);

        let fault = match fastrand::u8(..13) {
            0 => {
                everybody_but(name).for_each(|host| cluster.sim.partition(name, host));
                "isolated"
            }
            1 => {
                CONTROLLERS.into_iter().for_each(|host| cluster.sim.partition(name, host));
                "cut off from the controllers"
            }
            2 => {
                // The split that tempts a master most: it keeps one replica and loses the other.
                CONTROLLERS
                    .into_iter()
                    .chain([other])
                    .for_each(|host| cluster.sim.partition(name, host));
                "left with one replica"
            }
            3 => {
                let peer = [other, controller][fastrand::usize(..2)];
                let (from, to) = if fastrand::bool() { (name, peer) } else { (peer, name) };
                cluster.sim.partition_oneway(from, to);
                "one-way loss"
            }
            4 => {
                everybody_but(name).for_each(|host| cluster.sim.hold(name, host));
                cluster.machines[broker].paused.set(true);
                "paused"
            }
            5 => {
                everybody_but(controller).for_each(|host| cluster.sim.partition(controller, host));
                "the controller is isolated"
            }
            6 => {
                stop(cluster, controller);
                cluster
                    .controllers
                    .iter()
                    .zip(CONTROLLERS)
                    .filter(|(_, c)| *c == controller)
                    .for_each(|(slot, _)| drop(slot.take()));
                "the controller is killed"
            }
            7 => {
                kill(cluster, broker, false);
                "killed"
            }
            8 => {
                cut_power(cluster, &[broker])?;
                "power cut"
            }
            9 => {
                cut_power(cluster, &[0, 1, 2])?;
                "blackout"
            }
            10 => {
                let machine = &cluster.machines[broker];
                let skew = Duration::from_millis(fastrand::u64(..20_000));
                if fastrand::bool() {
                    machine.clock.borrow().advance(skew);
                } else {
                    let earlier = machine.clock.borrow().now() - skew;
                    machine.clock.replace(Clock::manual(earlier));
                    kill(cluster, broker, false);
                }
                "clock skew"
            }
            // Losing a disk is only survivable while the others have everything.
            11 if !has_lost_a_disk && cluster.is_whole() => {
                has_lost_a_disk = true;
                kill(cluster, broker, false);
                damage_disk(cluster, broker)
            }
            _ => {
                cluster.machines[broker].leaving.set(true);
                cluster.run(Duration::from_millis(fastrand::u64(..1500)), |_| false)?;
                kill(cluster, broker, false);
                "drained"
            }
        };
        cluster
            .story
            .push(format!("{:?} {name} ({other}, {controller}): {fault}", cluster.sim.elapsed()));
        cluster.run(Duration::from_millis(fastrand::u64(100..3500)), |_| false)?;
        if fastrand::u8(..3) > 0 {
            cluster.heal();
            cluster.story.push("healed".into());
            cluster.run(Duration::from_millis(fastrand::u64(..1200)), |_| false)?;
        }
    }
    Ok(())
}

fn stop(cluster: &mut Cluster, host: &'static str) {
    cluster.sim.crash(host);
    cluster.down.retain(|&other| other != host);
    cluster.down.push(host);
}

fn kill(cluster: &mut Cluster, broker: usize, loses_power: bool) {
    let machine = cluster.machines[broker].clone();
    machine.disk.replace_with(|disk| {
        if loses_power { disk.after_power_cut(fastrand::u64(..)) } else { disk.after_kill() }
    });
    stop(cluster, BROKERS[broker]);
    machine.node.take();
    machine.leaving.set(false);
}

/// Each disk stops in the middle of some write, and then the machines vanish without a word.
fn cut_power(cluster: &mut Cluster, brokers: &[usize]) -> Result<(), String> {
    for &broker in brokers {
        let disk = cluster.machines[broker].disk.borrow();
        disk.halt_at(disk.steps() + fastrand::u64(..4));
    }
    cluster.run(Duration::from_millis(200), |_| false)?;
    for &broker in brokers {
        let peers =
            [CONTROLLERS, BROKERS].concat().into_iter().filter(|&host| host != BROKERS[broker]);
        peers.for_each(|host| cluster.sim.partition(BROKERS[broker], host));
        kill(cluster, broker, true);
    }
    Ok(())
}

fn damage_disk(cluster: &Cluster, broker: usize) -> &'static str {
    let disk = &cluster.machines[broker].disk;
    if fastrand::bool() {
        disk.take();
        return "disk replaced";
    }
    let mut files = disk.borrow().files(Folder::Log);
    files.retain(|name| matches!(name, FileName::Segment(_)));
    let flip = |file: &mut Vec<u8>| {
        let written = file.iter().rposition(|&byte| byte != 0).unwrap_or(0);
        file[fastrand::usize(..=written)] ^= 1 << fastrand::u8(..8);
    };
    disk.borrow().tamper(files[fastrand::usize(..files.len())], flip).expect("it was just listed");
    "bit flipped"
}
