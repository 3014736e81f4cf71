//! Consumer groups and their terms.

use rocketmq_common::name;
use rocketmq_remoting::body::{
    self, DataVersion, GroupForbidden, GroupList, RequestMode, TopicList,
};
use rocketmq_remoting::{Frame, Reply, header};

use super::pages::Wanted;
use crate::front::{Outcome, Session, codes, confirm};
use crate::{Error, Pending};

impl Session {
    pub(in crate::front) fn update_group(&self, request: &Frame) -> Outcome {
        Ok(confirm(self.broker.put_group(request.json()?)?))
    }

    pub(in crate::front) fn update_group_list(&self, request: &Frame) -> Outcome {
        let body::GroupConfigList { groups } = request.json()?;
        confirm_all(groups.into_iter().map(|group| self.broker.put_group(group)))
    }

    pub(in crate::front) fn delete_group(&self, request: &Frame) -> Outcome {
        let header::DeleteGroup { group, clean_offset } = request.header()?;
        Ok(confirm(self.broker.delete_group(group, !clean_offset)?))
    }

    pub(in crate::front) fn delete_group_list(&self, request: &Frame) -> Outcome {
        let body::DeleteGroupList { groups, clean_offset } = request.json()?;
        confirm_all(groups.iter().map(|group| self.broker.delete_group(group, !clean_offset)))
    }

    /// Creates the group if that is allowed: this is how a proxy's first consumer gets one.
    pub(in crate::front) fn group_config(&self, request: &Frame) -> Outcome {
        let (config, _) =
            self.broker.ensure_group(request.header::<header::OfGroup>()?.group)?.into_parts();
        Ok(Reply::ok().json(&config))
    }

    pub(in crate::front) fn all_group_configs(&self, request: &Frame) -> Outcome {
        let header::GetAllGroupConfig { first, limit, version } = request.header()?;
        let page = self.group_pages.page(Wanted::new(first, limit, version), || {
            // Changes to groups are not counted, so the version is made of their settings.
            let (groups, mut digest) = (self.broker.groups(), xxhash_rust::xxh3::Xxh3::new());
            groups.iter().for_each(|group| digest.update(&body::encode(group)));
            (DataVersion { counter: (digest.digest() >> 33) as i64, ..self.data_version() }, groups)
        });
        let groups = page.items().map(|group| (group.name.clone(), group.clone())).collect();
        let header = header::PageReply { topics: None, groups: Some(page.total()) };
        Ok(Reply::ok().header(&header).json(&body::GroupTable { groups, version: page.version() }))
    }

    pub(in crate::front) fn update_group_forbidden(&self, request: &Frame) -> Outcome {
        let header::UpdateGroupForbidden { group, topic, readable } = request.header()?;
        let reply = match readable {
            Some(readable) => {
                confirm(self.broker.set_terms(group, topic, |terms| terms.barred = !readable)?)
            }
            None => Reply::ok(),
        };
        let readable = !self.broker.terms(group, topic).barred;
        Ok(reply.json(&GroupForbidden { topic: topic.into(), group: group.into(), readable }))
    }

    pub(in crate::front) fn set_request_mode(&self, request: &Frame) -> Outcome {
        let body::SetRequestMode { topic, consumer_group, mode, shared_queues } = request.json()?;
        if topic.starts_with(name::RETRY_PREFIX) {
            return Err(Error::Forbidden("a retry topic is always pulled".into()).into());
        }
        Ok(confirm(self.broker.set_terms(&consumer_group, &topic, |terms| {
            (terms.pop, terms.pop_share) = (mode == RequestMode::Pop, shared_queues);
        })?))
    }

    pub(in crate::front) fn groups_of_topic(&self, request: &Frame) -> Outcome {
        let header::OfTopic { topic } = request.header()?;
        let with_offsets = self.with_offsets(None, Some(topic)).map(|each| each.group);
        let groups = with_offsets.chain(self.broker.clients().groups_on(topic)).collect();
        Ok(Reply::ok().json(&GroupList { groups }))
    }

    pub(in crate::front) fn topics_of_group(&self, request: &Frame) -> Outcome {
        let header::OfGroup { group, .. } = request.header()?;
        let topics = self.with_offsets(Some(group), None).map(|each| each.topic).collect();
        Ok(Reply::ok().json(&TopicList { topics, broker_address: Some(self.address.to_string()) }))
    }
}

/// Makes each write, up to the first that is refused.
fn confirm_all(mut writes: impl Iterator<Item = Result<Pending<()>, Error>>) -> Outcome {
    let last = writes.try_fold(None, |_, write| write.map(Some))?;
    last.map(confirm).ok_or_else(|| codes::invalid("the list of groups is empty"))
}
