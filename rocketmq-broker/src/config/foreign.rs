//! The keys of Apache's broker, releases 4.9 and 5.5, that set nothing here.
//!
//! Java passes over any key that it does not know. We stop at one, since it may be a misspelt
//! safeguard, so every real key must be listed, with what its absence means to the operator.

use rocketmq_runtime::config::Foreign;
use rocketmq_runtime::config::Treatment::{NotApplicable, Refused, Unsupported};

pub(super) const KEYS: &[Foreign] = &[
    Foreign {
        treatment: Refused,
        reason: "it follows from `broker.listenPort`",
        names: "broker.brokerServerConfig.listenPort",
    },
    Foreign {
        treatment: Refused,
        reason: "it belongs in `[broker]`",
        names: "store.enableControllerMode store.duplicationEnable",
    },
    Foreign {
        treatment: Refused,
        reason: "DLedger is not supported",
        names: "enableDLegerCommitLog=false enableDLedgerCommitLog=false
                enableDledgerCommitLog=false dLeger* dLedger* dledger*
                storePathDLedgerCommitLog storePathDledgerCommitLog preferredLeaderId",
    },
    Foreign {
        treatment: Refused,
        reason: "replicas copy the whole log and only the controller promotes one",
        names: "fetchControllerAddrByDnsLookup=false duplicationEnable=false
                enableSlaveActingMaster=false enableRemoteEscape=false asyncLearner=false
                syncFromLastFile=false lockInStrictMode=false",
    },
    Foreign {
        treatment: Unsupported,
        reason: "replicas are not throttled",
        names: "haFlowControlEnable=false",
    },
    Foreign {
        treatment: NotApplicable,
        reason: "Epochs and the broker's identity are kept with the log, and replicas are counted",
        names: "storePathEpochFile storePathBrokerIdentity totalReplicas",
    },
    rocketmq_auth::REFUSED_KEYS,
    rocketmq_auth::INAPPLICABLE_KEYS,
    Foreign {
        treatment: Refused,
        reason: "servers are called directly, and what may be set remotely is a fixed list",
        names: "socksProxyConfig={} configBlackList=configBlackList;brokerConfigPath",
    },
    rocketmq_runtime::observe::ObservabilityConfig::FOREIGN_KEYS,
    Foreign {
        treatment: Refused,
        reason: "there is one log, and `storeType` alone chooses where its indexes lie",
        names: "readOnlyCommitLogStorePaths configManagerVersion=v1
                rocksdbCQDoubleWriteEnable=false timerRocksDBEnable=false
                transRocksDBEnable=false indexRocksDBEnable=false",
    },
    Foreign {
        treatment: NotApplicable,
        reason: "They switch the extended timeline on, which it always is",
        names: "timerStoreMode timerExtendedShadowEnable timerExtendedAdmissionEnable
                timerExtendedActivationEpoch",
    },
    Foreign {
        treatment: NotApplicable,
        reason: "They tune Apache's tier, which takes messages where ours takes whole segments",
        names: "tieredMetadataServiceProvider tieredStoreCommitLogMaxSize
                tieredStoreConsumeQueueMaxSize tieredStoreIndexFile* tieredStoreGroupCommit*
                tieredStoreMaxGroupCommitCount tieredStoreMaxPendingLimit readAhead*
                recordGetMessageResult",
    },
    Foreign {
        treatment: Refused,
        reason: "reads of cold data are not throttled",
        names: "coldDataFlowControlEnable=false",
    },
    Foreign {
        treatment: Refused,
        reason: "name servers are only found through `namesrvAddr`",
        names: "fetchNamesrvAddrByAddressServer=false",
    },
    Foreign {
        treatment: Refused,
        reason: "sends and deliveries cannot be held back this way",
        names: "startAcceptSendRequestTimeStamp=0 disappearTimeAfterStart=-1
                timerStopEnqueue=false timerStopDequeue=false rejectTransactionMessage=false
                rejectPullConsumerEnable=false",
    },
    Foreign {
        treatment: Refused,
        reason: "brokers do not run in Apache's broker container",
        names: "isBrokerContainer=false isInBrokerContainer=false brokerConfigPaths",
    },
    Foreign {
        treatment: Unsupported,
        reason: "data is deleted when it expires, at any hour",
        names: "deleteWhen",
    },
    Foreign {
        treatment: Unsupported,
        reason: "unexpired data is never deleted to make room",
        names: "diskMaxUsedSpaceRatio diskSpaceCleanForciblyRatio diskSpaceWarningLevelRatio
                cleanFileForciblyEnable=false logicalDiskSpaceCleanForciblyThreshold
                replicasPerDiskPartition=1",
    },
    Foreign {
        treatment: Unsupported,
        reason: "this feature is always on",
        names: "filterSupportRetry=true timerWheelEnable=true longPollingEnable=true
                litePullMessageEnable=true enableLmq=true enableMultiDispatch=true
                enableMixedMessageType=true notifyConsumerIdsChangedEnable=true
                realTimeNotifyConsumerChange=true serverLoadBalancerEnable=true
                useServerSideResetOffset=true brokerFastFailureEnable=true
                checkCRCOnRecover=true enableRegisterProducer=true enableCreateSysGroup=true
                storeReplyMessageEnable=true traceOn=true
                validateSystemTopicWhenUpdateTopic=true clearRetryTopicWhenDeleteTopic=true
                enableCompaction=true
                enableShutdownGracefully=true allowRecallWhenBrokerNotWriteable=true",
    },
    Foreign {
        treatment: Unsupported,
        reason: "this feature is missing",
        names: "disableConsumeIfConsumerReadSlowly=false consumerFallbehindThreshold
                useStaticSubscription=false
                enableCleanExpiredOffset=false enablePopMessageThreshold=false
                popInflightMessageThreshold popResponseReturnActualRetryTopic=false
                enableRetryTopicV2=false enableBroadcastOffsetStore=false
                timerInterceptDelayLevel=false enabledAppendPropCRC=false
                forceVerifyPropCRC=false enableNetWorkFlowControl=false readUnCommitted=false
                fetchNameSrvAddrByDnsLookup=false filterServerNums=0
                coldCtrStrategyEnable=false coldDataScanEnable=false priorityOrderAsc=true",
    },
    Foreign {
        treatment: Unsupported,
        reason: "this value is built in",
        names: "msgTraceTopicName=RMQ_SYS_TRACE_TOPIC regionId=DefaultRegion
                defaultMessageRequestMode=PULL defaultPopShareQueueNum=-1 maxTopicLength=127
                timerPrecisionMs timerCongestNumEachSlot waitTimeMillsInPullQueue
                waitTimeMillsInLitePullQueue waitTimeMillsInHeartbeatQueue
                waitTimeMillsInTransactionQueue waitTimeMillsInAckQueue
                waitTimeMillsInAdminBrokerQueue syncFlushTimeout putMessageTimeout
                maxTransfer* pullBatchMaxMessageCount maxFilterMessageSize defaultQueryMaxNum
                maxMsgsNumBatch popPollingSize maxPopPollingSize channelExpiredTimeout
                subscriptionExpiredTimeout minLiteTTl enableLmqQuota popFromRetryProbability*
                shutdownWaitTimeSeconds serverSocket* connectTimeoutMillis",
    },
    Foreign {
        treatment: NotApplicable,
        reason: "They tune the JVM, its thread pools or Netty",
        names: "*PoolNums *QueueCapacity *Threads *ThreadNum *PoolSize *SemaphoreValue
                *WaterMark *ByteBufAllocatorEnable clientSocket*
                clientChannelMaxIdleTimeSeconds clientCloseSocketIfTimeout
                channelNotActiveInterval serverNettyWorkerGroupEnable disableCallbackExecutor
                disableNettyWorkerGroup useEpollNativeSelector transferMsgByHeap
                useReentrantLockWhenPutMessage useABSLock
                spinLockCollisionRetreatOptimalDegree topicQueueLockNum debugLockEnable
                transientStorePoolEnable fastFailIfNoBufferInStorePool warmMapedFileEnable
                writeWithoutMmap sharedByteBufferNum highSpeedMode asyncSendEnable
                maxAsyncPutMessageRequests enableFastChannelEventProcess rocketmqHome
                brokerConfigPath",
    },
    Foreign {
        treatment: NotApplicable,
        reason: "They tune Apache's replication, or exporters or access checks that are switched off",
        names: "haSendHeartbeatInterval haHousekeepingInterval haTransferBatchSize
                haMaxGapNotInSync haSlaveFallbehindMax slaveTimeout
                offsetCheckInSlave maxHaTransferByteInSecond maxSlaveResendLength
                maxChecksumRange syncBrokerMemberGroupPeriod syncBrokerMetadataPeriod
                syncControllerMetadataPeriod syncMasterFlushOffsetWhenStartup
                checkSyncStateSetPeriod   brokerNotActiveTimeoutMillis
                sendHeartbeatTimeoutMillis skipPreOnline *UpdateVersionStep metric* *Metrics
                *MetricsEnable configName clusterName",
    },
    Foreign {
        treatment: NotApplicable,
        reason: "They tune how Apache's broker talks to name servers",
        names: "compressedRegister forceRegister compatibleWithOldNameSrv
                enableSingleTopicRegister enableSplit* split* isScanAvailableNameSrv
                updateNameServerAddrPeriod fetchNamesrvAddrInterval
                loadBalancePollNameServerInterval cleanOfflineBrokerInterval forwardTimeout
                maxReconnectIntervalTimeSeconds enableReconnectForGoAway",
    },
    Foreign {
        treatment: NotApplicable,
        reason: "They tune the files, queues and statistics of Apache's implementation",
        names: "commercial* accountStats* revive* popRevive* popCk* popConsumer* popOrderLock*
                popRocksdb* liteEvent* liteLag* liteSubscriptionCheck* transactionOp*
                broadcastOffsetExpire* printChannelGroups* compaction* timerRocksDB*
                timerWheelSnapshot* timerRecallTo* rocksdb* combineCQ* logicQueue* commitLog*
                commitCommitLog* correctLogicMinOffset* scheduleAsyncDeliver* flushConsume*
                flushCommitLog* recoverConcurrently shortPollingTimeMills
                maxStatsIdleTimeInMinutes enableCalcFilterBitMap expectConsumerNumUseFilter
                maxErrorRateOfBloomFilter filterDataCleanTimeSpan popPollingMapSize
                popPollingMapExpireTimeSeconds enableSkipLongAwaitingAck enablePopLog
                enablePopBufferMerge enablePopBatchAck popLongPollingForceNotifyInterval
                enableNotifyBeforePopCalculateLag enableNotifyAfterPopOrderLockRelease
                initPopOffsetByCheckMsgInMem retrieveMessageFromPopRetryTopicV1
                useSeparateRetryQueue useMessageFilterForNotification
                maxMessageFilterNumForNotification transactionMetricFlushInterval
                enableDetailStat autoDeleteUnusedStats isolateLogEnable
                batchDeleteTopicMaxRate batchDeleteSubscriptionGroupMaxRate
                estimateAccumulation usePIDColdCtrStrategy cgColdReadThreshold
                globalColdReadThreshold skipWhenCKRePutReachMaxTimes appendAckAsync
                appendCkAsync enableLmqStats useSingleRocksDBForAllConfigs
                liteTtlCheckInterval persistConsumerOffsetIncrementally enableLitePopLog
                maxClientEventCount maxOffsetMapSize mappedFileSizeTimerLog
                timerRollWindowSlot timerFlushIntervalMs timerEnableDisruptor
                timerCheckMetricsWhen timerSkipUnknownError timerWarmEnable
                timerEnableRetryUntilSuccess timerMetricSmallThreshold
                timerProgressLogIntervalMs transWriteOriginTransHalfEnable
                maxRocksDBIndexQueryDays indexFileWriteEnable indexFileReadEnable
                iteratorWhenUseRocksdbConsumeQueue mappedFileSizeConsumeQueue
                enableConsumeQueueExt mappedFileSizeConsumeQueueExt
                mapperFileSizeBatchConsumeQueue bitMapLengthConsumeQueueExt
                commitIntervalCommitLog maxRecoveryCommitlogFiles flushIntervalConsumeQueue
                cleanResourceInterval deleteCommitLogFilesInterval
                deleteConsumeQueueFilesInterval destroyMapedFileIntervalForcibly
                redeleteHangedFileInterval deleteFileBatchMax putMsgIndexHightWater
                maxCheckMessageReuseBufferSize checkCommitLogOffsetOnRecover
                flushLeastPagesWhenWarmMapedFile accessMessageInMemoryMaxRatio maxHashSlotNum
                maxIndexNum messageIndexSafe flushDelayOffsetInterval diskFallRecorded
                osPageCacheBusyTimeOutMills enableBatchPush enableScheduleMessageStats
                enableScheduleAsyncDeliver maxBatchDeleteFilesNum dispatchCqCacheNum
                enableAsyncReput recheckReputOffsetFromCq autoMessageVersionOnTopicLen
                enableRunningFlagsInFlush travelCqFileNumWhenGetMessage
                correctMinOffsetMadviseEnable mappedFileSwapEnable cleanSwapedMapInterval
                searchBcqByCacheEnable dispatchFromSenderThread wakeCommitWhenPutMessage
                wakeFlushWhenPutMessage maxConsumeQueueScan sampleCountThreshold
                dataReadAheadEnable timerColdDataCheckIntervalMs sampleSteps
                accessMessageInMemoryHotRatio enableBuildConsumeQueueConcurrently
                cleanRocksDBDirtyCQIntervalMin statRocksDBCQIntervalSec
                memTableFlushIntervalMs realTimePersistRocksDBConfig enableRocksDBLog
                putConsumeQueueDataByFileChannel combineAssignOffsetCQType
                bottomMostCompressionTypeForConsumeQueueStore enableAcceleratedRecovery
                useSeparateStorePathForRocksdbCQ
                enableLogConsumeQueueRepeatedlyBuildWhenRecover appendTopicForTimerDeleteKey
                maxDelayTime isEnableBatchPush",
    },
];
