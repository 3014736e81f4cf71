//! The types of those settings that are neither numbers nor addresses.

use std::time::Duration;

use rocketmq_runtime::config::Value;

/// Defines an enum whose values have names in a file. The first name is the one that is printed.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident, $expected:literal {
        $($(#[$each:meta])* $variant:ident = $text:literal $(| $alias:literal)*,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$each])* $variant,)+
        }

        impl Value for $name {
            fn expected() -> String {
                $expected.into()
            }

            fn parse(text: &str) -> Option<Self> {
                match text {
                    $($text $(| $alias)* => Some(Self::$variant),)+
                    _ => None,
                }
            }

            fn print(&self) -> String {
                match self {
                    $(Self::$variant => $text.into(),)+
                }
            }
        }
    };
}

choice! {
    /// When a message is acknowledged.
    FlushDiskType, "`SYNC_FLUSH` or `ASYNC_FLUSH`" {
        /// Once it is on disk.
        Sync = "SYNC_FLUSH",
        /// Once the operating system has it.
        Async = "ASYNC_FLUSH",
    }
}

choice! {
    /// A broker's part in replication.
    BrokerRole, "`ASYNC_MASTER`, `SYNC_MASTER` or `SLAVE`" {
        /// It acknowledges without waiting for a replica.
        AsyncMaster = "ASYNC_MASTER",
        /// It acknowledges what a replica has stored too.
        SyncMaster = "SYNC_MASTER",
        /// It copies a master, and serves reads.
        Slave = "SLAVE",
    }
}

choice! {
    /// The kind of store.
    StoreType, "`LocalFile` or `RocksDB`, which Apache calls `default` and `defaultRocksDB`" {
        /// Indexes and the checkpoint lie in files.
        LocalFile = "LocalFile" | "default",
        /// They lie in RocksDB.
        RocksDb = "RocksDB" | "defaultRocksDB",
    }
}

choice! {
    /// Which reads go to the tier.
    StorageLevel, "`disable`, `notInDisk`, `notInMem` or `force`" {
        /// There is no tier.
        Disable = "disable" | "DISABLE",
        /// Those of messages that have left the local disk.
        NotInDisk = "notInDisk" | "NOT_IN_DISK",
        /// Those of messages that are not in memory.
        NotInMemory = "notInMem" | "NOT_IN_MEM",
        /// All that it can serve.
        Force = "force" | "FORCE",
    }
}

choice! {
    /// What kind of place a tier is.
    TierProvider, "`posix` or `s3`" {
        /// A directory.
        Posix = "posix" | "org.apache.rocketmq.tieredstore.provider.PosixFileSegment",
        /// A bucket.
        S3 = "s3",
    }
}

choice! {
    /// How Apache's files ask for a tier.
    StorePlugIn, "`org.apache.rocketmq.tieredstore.TieredMessageStore`" {
        /// The only one.
        Tiered = "org.apache.rocketmq.tieredstore.TieredMessageStore",
    }
}

/// The name of a broker or a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    /// `name`, unless it is empty, too long, or holds what routes and receipts use as separators.
    pub fn new(name: &str) -> Option<Self> {
        let is_allowed = |c: char| c.is_alphanumeric() || "_-.%|".contains(c);
        ((1..=115).contains(&name.len()) && name.chars().all(is_allowed))
            .then(|| Self(name.to_owned()))
    }
}

impl Value for Name {
    fn expected() -> String {
        "up to 115 letters, digits, `_`, `-` and `.`".into()
    }

    fn parse(text: &str) -> Option<Self> {
        Self::new(text)
    }

    fn print(&self) -> String {
        self.0.clone()
    }
}

/// The delays that producers and retries choose by number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DelayLevels(pub(super) Vec<Duration>);

const UNITS: [(char, u64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];

impl Value for DelayLevels {
    fn expected() -> String {
        "delays in `s`, `m`, `h` or `d`, separated by blanks".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let delay = |word: &str| {
            let (count, seconds) = UNITS
                .iter()
                .find_map(|&(unit, seconds)| Some((word.strip_suffix(unit)?, seconds)))?;
            Some(Duration::from_secs(u64::from(count.parse::<u32>().ok()?) * seconds))
        };
        let delays: Vec<_> = text.split_whitespace().map(delay).collect::<Option<_>>()?;
        (!delays.is_empty()).then_some(Self(delays))
    }

    fn print(&self) -> String {
        let word = |delay: &Duration| {
            let whole =
                UNITS.into_iter().find(|&(_, seconds)| delay.as_secs().is_multiple_of(seconds));
            let (unit, seconds) = whole.unwrap_or(('s', 1));
            format!("{}{unit}", delay.as_secs() / seconds)
        };
        self.0.iter().map(word).collect::<Vec<_>>().join(" ")
    }
}
