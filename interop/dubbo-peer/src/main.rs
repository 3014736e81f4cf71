//! The Rust side of the suites `dubbo` and `dubbo-triple`: `dubbo-peer PORT JAVA_PROVIDER`. It
//! speaks the protocol that the Java provider's address names.
//!
//! It exports `dubbo.api.Mirror` three times. With no group it answers by itself. In the groups
//! `blocking` and `demux` it decodes each call, makes it again on the Java provider over that
//! plane, and passes the outcome back. So one set of Java cases judges provider and consumer alike.

mod probe;
mod types;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use probe::{OwnProbe, ProbeBinding, ProbeClient};
use rocketmq_dubbo::config::Plane;
use rocketmq_dubbo::consumer::Endpoint;
use rocketmq_dubbo::hessian::time::*;
use rocketmq_dubbo::hessian::{BigDecimal, BigInt, Uuid};
use rocketmq_dubbo::provider::CallContext;
use rocketmq_dubbo::*;
use types::*;

type Thrown<T> = Result<T, JavaException>;

#[derive(Default)]
struct Peer {
    java: Option<MirrorClient>,
    total: AtomicI64,
}

/// Declares `Mirror`: the methods that are spelled out, and an `echo` overload for each type.
macro_rules! mirror {
    (
        |$this:ident| $($(#[$option:meta])* fn $name:ident($($parameter:ident: $input:ty),*) -> $output:ty $body:block)*
        echo { $($echo:ident: $(#[$declared:meta])? $type:ty,)* }
    ) => {
        #[service(interface = "dubbo.api.Mirror")]
        trait Mirror: Named {
            $($(#[$option])* async fn $name(&self, $($parameter: $input),*) -> Thrown<$output>;)*
            $(#[dubbo(name = "echo")] async fn $echo(&self, $(#[$declared])? value: $type) -> Thrown<$type>;)*
            #[dubbo(one_way)]
            async fn add_later(&self, amount: i64);
        }

        impl Mirror for Peer {
            $(async fn $name(&self, $($parameter: $input),*) -> Thrown<$output> {
                let $this = self;
                match &$this.java {
                    Some(java) => Ok(java.$name($($parameter),*).await?),
                    None => $body,
                }
            })*

            $(async fn $echo(&self, value: $type) -> Thrown<$type> {
                let Some(java) = &self.java else { return Ok(value) };
                Ok(java.$echo(value).await?)
            })*

            async fn add_later(&self, amount: i64) {
                match &self.java {
                    Some(java) => java.add_later(amount).await.expect("the Java provider is up"),
                    None => _ = self.total.fetch_add(amount, SeqCst),
                }
            }
        }
    };
}

mirror! {
    |peer|
    fn sample() -> Everything { Ok(sample()) }
    fn is_sample(candidate: Everything) -> bool { Ok(candidate == sample()) }
    #[dubbo(name = "describe")]
    fn describe_long(value: i64) -> String { Ok(format!("long {value}")) }
    #[dubbo(name = "describe")]
    fn describe_boxed(value: Option<i64>) -> String { Ok(value.map_or("no Long".into(), |value| format!("Long {value}"))) }
    fn pair(first: Item, second: Item) -> Vec<Item> { Ok(vec![first, second]) }
    fn add(amount: i64) -> () { peer.add_later(amount).await; Ok(()) }
    fn total() -> i64 { Ok(peer.total.load(SeqCst)) }
    fn fail(code: i32) -> () {
        let root = JavaException::illegal_argument("the root 😀");
        let cause = JavaException::new("java.lang.IllegalStateException", "the cause").with_cause(root);
        Err(JavaException::new("dubbo.api.OrderException", "refused").with_field("code", code).with_cause(cause))
    }
    echo {
        echo_bool: bool,
        echo_byte: i8,
        echo_short: i16,
        echo_int: i32,
        echo_long: i64,
        echo_float: f32,
        echo_double: f64,
        echo_char: char,
        echo_boxed_int: #[dubbo(boxed)] i32,
        echo_boxed_long: Option<i64>,
        echo_string: Option<String>,
        echo_bytes: Bytes,
        echo_chars: #[dubbo(java = "char[]")] String,
        echo_longs: Box<[i64]>,
        echo_strings: Box<[Option<String>]>,
        echo_item_array: Box<[Item]>,
        echo_decimal: BigDecimal,
        echo_integer: BigInt,
        echo_uuid: Uuid,
        echo_date: SystemTime,
        echo_sql_date: SqlDate,
        echo_sql_time: SqlTime,
        echo_timestamp: SqlTimestamp,
        echo_local_date: NaiveDate,
        echo_local_time: NaiveTime,
        echo_local_date_time: NaiveDateTime,
        echo_instant: DateTime<Utc>,
        echo_duration: TimeDelta,
        echo_period: Period,
        echo_year: Year,
        echo_year_month: YearMonth,
        echo_month_day: MonthDay,
        echo_zone_offset: FixedOffset,
        echo_zone_id: ZoneId,
        echo_offset_date_time: DateTime<FixedOffset>,
        echo_offset_time: OffsetTime,
        echo_zoned_date_time: ZonedDateTime,
        echo_color: Color,
        echo_item: Item,
        echo_everything: Everything,
        echo_list: Vec<Item>,
        echo_set: BTreeSet<Color>,
        echo_map: HashMap<String, i64>,
        echo_object: Value,
    }
}

#[service(interface = "dubbo.api.Named")]
trait Named {
    /// Who answers, and the trace id that reached it.
    async fn name(&self) -> Thrown<String>;
}

impl Named for Peer {
    async fn name(&self) -> Thrown<String> {
        let context = CallContext::current().expect("this is a call");
        let trace = context.attachments().text("trace-id").unwrap_or_default();
        let Some(java) = &self.java else { return Ok(format!("rust {trace}")) };
        Ok(java.name().attach("trace-id", trace).await?)
    }
}

#[service(interface = "dubbo.records.Lines", version = "2.0.0")]
trait Lines {
    async fn echo(&self, lines: Vec<Line>) -> Thrown<Vec<Line>>;
}

impl Lines for LinesClient {
    async fn echo(&self, lines: Vec<Line>) -> Thrown<Vec<Line>> {
        Ok(LinesClient::echo(self, lines).await?)
    }
}

fn main() -> Result<(), BoxError> {
    let [_, port, java] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: dubbo-peer PORT JAVA_PROVIDER".into());
    };
    let (stop, stopped) = std::sync::mpsc::channel();
    let mut services =
        vec![MirrorBinding::of(Peer::default()), ProbeBinding::of(OwnProbe::new(stop))];
    for (group, plane) in [("blocking", Plane::Blocking), ("demux", Plane::TokioDemux)] {
        let timeout = Some(Duration::from_secs(60));
        let consumer = Consumer::new(ConsumerConfig {
            plane,
            timeout,
            lazy: true,
            ..ConsumerConfig::for_providers(java)?
        })?;
        let relay =
            Peer { java: Some(block_on(MirrorClient::connect(&consumer))?), ..Peer::default() };
        for service in [
            MirrorBinding::of(relay),
            LinesBinding::of(block_on(LinesClient::connect(&consumer))?),
            ProbeBinding::of(block_on(ProbeClient::connect(&consumer))?),
        ] {
            let key = service.key().clone().with_group(group);
            services.push(service.with_key(key));
        }
    }
    let config = ProviderConfig {
        protocol: Protocol::from_scheme(&java.parse::<Endpoint>()?.protocol)?,
        port: port.parse()?,
        shutdown_wait: Duration::from_secs(60),
        ..ProviderConfig::default()
    };
    let provider = block_on(Provider::serve(config, services))?;
    println!("ready");
    stopped.recv()?;
    block_on(provider.shutdown());
    Ok(())
}
