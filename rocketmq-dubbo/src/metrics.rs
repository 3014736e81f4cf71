//! What the metrics of consumers and providers have in common.

/// Defines `Metric` and `Metrics`. A metric is a total that only grows, unless it is marked `gauge`.
macro_rules! metrics {
    (prefix $prefix:literal; $($(#[doc = $about:literal])+ $name:ident $(: $gauge:ident)?,)*) => {
        /// Something that is counted.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Metric {
            $($(#[doc = $about])+ $name,)*
        }

        impl Metric {
            /// Every metric.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            #[doc = concat!("Its name for exporters, which begins with `", $prefix, "`.")]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($prefix, stringify!($name)),)*
                }
            }

            /// What it counts.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($($about),+).trim_ascii(),)*
                }
            }

            /// Whether it is an amount that may fall, and not a total.
            pub fn is_gauge(self) -> bool {
                match self {
                    $(Self::$name => matches!(stringify!($($gauge)?), "gauge"),)*
                }
            }
        }

        /// The value of each [`Metric`].
        #[derive(Debug, Default)]
        pub struct Metrics([std::sync::atomic::AtomicU64; Metric::ALL.len()]);

        impl Metrics {
            /// One value.
            pub fn get(&self, metric: Metric) -> u64 {
                self.cell(metric).load(std::sync::atomic::Ordering::Relaxed)
            }

            /// Every name with its value.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
                Metric::ALL.iter().map(|&metric| (metric.name(), self.get(metric)))
            }

            pub(crate) fn count(&self, metric: Metric) {
                self.cell(metric).fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            }

            pub(crate) fn cell(&self, metric: Metric) -> &std::sync::atomic::AtomicU64 {
                &self.0[metric as usize]
            }

            /// Has `meter` observe every [`Metric`] under its name, with `attributes` to tell these
            /// from others. Calls do no more work for it, and it keeps nothing alive.
            #[cfg(feature = "opentelemetry")]
            pub fn report_to(
                self: &std::sync::Arc<Self>,
                meter: &opentelemetry::metrics::Meter,
                attributes: &[opentelemetry::KeyValue],
            ) {
                for &metric in Metric::ALL {
                    let (metrics, attributes) = (std::sync::Arc::downgrade(self), attributes.to_vec());
                    let observe = move |observer: &dyn opentelemetry::metrics::AsyncInstrument<u64>| {
                        if let Some(metrics) = metrics.upgrade() {
                            observer.observe(metrics.get(metric), &attributes);
                        }
                    };
                    let (name, about) = (metric.name(), metric.description());
                    if metric.is_gauge() {
                        let gauge = meter.u64_observable_gauge(name);
                        gauge.with_description(about).with_callback(observe).build();
                    } else {
                        let counter = meter.u64_observable_counter(name);
                        counter.with_description(about).with_callback(observe).build();
                    }
                }
            }
        }
    };
}

pub(crate) use metrics;
