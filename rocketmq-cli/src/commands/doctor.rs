//! `rocketmq doctor`.

use super::Common;
use super::output::{facts, word};
use crate::operations::{Level, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { common }: Args) -> Result<()> {
    let findings = common.operator()?.diagnose().await;
    common.print(&findings, |findings| {
        let mut table = facts();
        for finding in findings {
            table.row([&word(finding.level), &finding.text]);
            if let Some(advice) = finding.advice {
                table.row([&"", &advice]);
            }
        }
        table.to_string()
    })?;
    match findings.iter().filter(|finding| finding.level == Level::Problem).count() {
        0 => Ok(()),
        1 => Err("found a problem".into()),
        problems => Err(format!("found {problems} problems").into()),
    }
}
