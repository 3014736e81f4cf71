//! How a topic's queues are divided among consumers that leave this to the broker.

use rocketmq_common::MessageQueue;

/// Which member owns which queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Each member gets a run of neighbouring queues.
    Runs,
    /// The queues are dealt out one by one.
    RoundRobin,
}

impl Strategy {
    /// The strategy that Java calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "AVG" => Some(Self::Runs),
            "AVG_BY_CIRCLE" => Some(Self::RoundRobin),
            _ => None,
        }
    }

    fn owner(self, queue: usize, queues: usize, members: usize) -> usize {
        // The first `longer` members get one queue more than `run`.
        let (run, longer) = (queues / members, queues % members);
        match self {
            Self::RoundRobin => queue % members,
            Self::Runs if queue < longer * (run + 1) => queue / (run + 1),
            Self::Runs => (queue - longer) / run,
        }
    }
}

/// Which queues a member reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// It pulls its own.
    Pull(Strategy),
    /// It pops its own and those of so many members after it; with 0, every queue.
    Pop(Strategy, usize),
}

impl Sharing {
    pub(super) fn select(
        self,
        mut queues: Vec<MessageQueue>,
        member: usize,
        members: usize,
    ) -> Vec<MessageQueue> {
        let count = queues.len();
        let (strategy, neighbours) = match self {
            Self::Pull(strategy) => (strategy, 0),
            Self::Pop(_, neighbours) if neighbours == 0 || neighbours >= members - 1 => {
                // One pop covers a whole broker.
                queues.iter_mut().for_each(|queue| queue.queue_id = -1);
                queues.dedup();
                return queues;
            }
            // Pops can share a queue, so nobody need be idle.
            Self::Pop(..) if (1..members).contains(&count) => {
                return vec![queues.swap_remove(member % count)];
            }
            Self::Pop(strategy, neighbours) => (strategy, neighbours),
        };
        let is_near = |index| {
            (strategy.owner(index, count, members) + members - member) % members <= neighbours
        };
        queues
            .into_iter()
            .enumerate()
            .filter(|&(index, _)| is_near(index))
            .map(|(_, queue)| queue)
            .collect()
    }
}
