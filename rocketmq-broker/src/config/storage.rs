//! From the settings of the store to the disk that it is opened on.

use std::sync::Arc;
use std::time::Duration;

use rocketmq_store::{Backend, Disk, LocalDisk};

use super::{
    BrokerConfig, ConfigError, StorageLevel, StoreType, TierProvider, ValidatedBrokerConfig,
};
use crate::StoreError;

const TIER: &str = "store.tieredStoreConfig";

impl BrokerConfig {
    fn has_tier(&self) -> bool {
        let tier = &self.tier;
        let is_asked_for =
            tier.plug_in.is_some() || tier.directory.is_some() || tier.bucket.is_some();
        tier.level
            .map_or(is_asked_for || tier.provider.is_some(), |level| level != StorageLevel::Disable)
    }

    pub(super) fn tier_retention(&self) -> Option<Duration> {
        self.has_tier().then(|| self.tier.retention_hours.seconds() * 3600)
    }

    /// Validation has refused a backend that this build lacks.
    pub(super) fn backend(&self) -> Backend {
        match self.store.kind {
            #[cfg(feature = "rocksdb_store")]
            StoreType::RocksDb => Backend::RocksDb,
            _ => Backend::Files,
        }
    }

    pub(super) fn check_storage(&self) -> Result<(), ConfigError> {
        let is_rocksdb = self.store.kind == StoreType::RocksDb;
        if is_rocksdb && self.has_tier() {
            let problem = "a tier needs `storeType` to be `LocalFile`";
            return Err(self.error(&format!("{TIER}.storageLevel"), problem));
        }
        if is_rocksdb && !cfg!(feature = "rocksdb_store") {
            return Err(
                self.error("store.storeType", "this build lacks the Cargo feature `rocksdb_store`")
            );
        }
        if self.store.timer_horizon_days.is_some() && self.is_set("store.timerMaxDelaySec") {
            return Err(self.error(
                "store.timerExtendedAdmissionHorizonDays",
                "`timerMaxDelaySec` sets the same limit",
            ));
        }
        if !self.has_tier() {
            return Ok(());
        }
        let tier = &self.tier;
        let is_s3 = tier.provider.map_or(tier.bucket.is_some(), |it| it == TierProvider::S3);
        let of_s3 = [&tier.bucket, &tier.endpoint, &tier.region, &tier.access_key];
        let is_url = |url: &String| ["http://", "https://"].iter().any(|it| url.starts_with(it));
        let (key, problem) = match (is_s3, &tier.directory) {
            _ if !cfg!(feature = "tieredstore") => {
                ("storageLevel", "this build lacks the Cargo feature `tieredstore`")
            }
            (false, None) => {
                ("storePathRootDir", "a tier needs this directory, or `objectStoreBucket`")
            }
            (false, _) if of_s3.iter().any(|it| it.is_some()) || tier.secret_key.is_some() => (
                "backendProvider",
                "the keys `objectStore…` are for a bucket, and this tier is a directory",
            ),
            (true, Some(_)) => {
                ("storePathRootDir", "a tier lies in a directory or in a bucket, not in both")
            }
            (true, _) if tier.bucket.is_none() => ("objectStoreBucket", "a tier on S3 needs it"),
            (true, _) if !tier.endpoint.iter().all(is_url) => {
                ("objectStoreEndpoint", "it must begin with `https://` or `http://`")
            }
            (true, _) if tier.access_key.is_some() != tier.secret_key.is_some() => {
                ("objectStoreSecretKey", "set both it and `objectStoreAccessKey`, or neither")
            }
            _ => return Ok(()),
        };
        Err(self.error(&format!("{TIER}.{key}"), problem))
    }
}

impl ValidatedBrokerConfig {
    /// Locks the data directory, and makes it if need be. It blocks.
    pub(crate) fn open_disk(&self) -> Result<Arc<dyn Disk>, StoreError> {
        self.with_tier(Arc::new(LocalDisk::open_with_log(self.store_root(), self.commit_log())?))
    }

    /// Locks the data directory of a broker that is not running, only to read it. It blocks.
    pub fn visit_disk(&self) -> Result<Arc<dyn Disk>, StoreError> {
        self.with_tier(Arc::new(LocalDisk::visit(self.store_root(), self.commit_log())?))
    }

    #[cfg(not(feature = "tieredstore"))]
    fn with_tier(&self, local: Arc<dyn Disk>) -> Result<Arc<dyn Disk>, StoreError> {
        Ok(local)
    }

    #[cfg(feature = "tieredstore")]
    fn with_tier(&self, local: Arc<dyn Disk>) -> Result<Arc<dyn Disk>, StoreError> {
        use rocketmq_store::{Bucket, Home, ReadLevel, TieredDisk};

        if !self.sections().has_tier() {
            return Ok(local);
        }
        let (tier, names) = (self.sections().tier.clone(), self.settings());
        let home = tier.directory.map(Home::Directory).unwrap_or_else(|| {
            let keys = tier.access_key.zip(tier.secret_key.map(|key| key.expose().to_owned()));
            Home::S3(Bucket {
                name: tier.bucket.unwrap_or_default(),
                endpoint: tier.endpoint,
                region: tier.region,
                keys,
            })
        });
        let level = match tier.level {
            Some(StorageLevel::NotInMemory) => ReadLevel::NotInMemory,
            Some(StorageLevel::Force) => ReadLevel::Force,
            _ => ReadLevel::NotInDisk,
        };
        let folder = format!("{}/{}", names.cluster_name, names.broker_name);
        Ok(Arc::new(TieredDisk::new(local, &home, &folder, level)?))
    }
}
