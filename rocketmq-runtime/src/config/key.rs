//! The one definition of a setting: its names, field, type, default and description.

use super::Format;

/// One setting of the configuration `C`. Made by [`config_sections!`](crate::config_sections) or,
/// for a field that exists already, by [`config_key!`](crate::config_key).
pub struct Key<C> {
    /// Its canonical name, sections included.
    pub path: &'static str,
    /// Its name in a properties file, if that is not the last part of `path`.
    pub java: Option<&'static str>,
    /// What it does, for the reference page.
    pub about: &'static str,
    /// Its value in a configuration as text, and what such text must be.
    pub get: fn(&C) -> (String, String),
    /// Sets it from text. `None` means that the text is no value for it.
    pub set: fn(&mut C, &str) -> Option<()>,
}

/// Defines a [`Key`](crate::config::Key) for a field whose type is a [`Value`](crate::config::Value):
/// `config_key!("store.flushDiskType", store.flush, "What it does.")`. A name for properties files
/// may follow the path, as in `"broker.brokerIp1" | "brokerIP1"`.
#[macro_export]
macro_rules! config_key {
    ($path:literal $(| $java:literal)?, $($field:ident).+, $about:literal) => {
        $crate::config::Key {
            path: $path,
            java: [$(Some($java),)? None][0],
            about: $about,
            get: |config| $crate::config::Key::describe(&config.$($field).+),
            set: |config, text| $crate::config::Value::parse(text).map(|value| config.$($field).+ = value),
        }
    };
}

impl Key<()> {
    #[doc(hidden)]
    pub fn describe<V: super::Value>(value: &V) -> (String, String) {
        (value.print(), V::expected())
    }
}

impl<C> Clone for Key<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Key<C> {}

impl<C> Key<C> {
    /// The `N` keys of two lists, of which the first is not empty.
    pub const fn join<const N: usize>(first: &[Self], second: &[Self]) -> [Self; N] {
        let mut all = [first[0]; N];
        let (head, tail) = all.split_at_mut(first.len());
        head.copy_from_slice(first);
        tail.copy_from_slice(second);
        all
    }

    /// The name of this key in a file of `format`.
    pub fn name(&self, format: Format) -> &'static str {
        match format {
            Format::Toml => self.path,
            Format::Properties => self.java.unwrap_or_else(|| last_part(self.path)),
        }
    }

    /// The value of this key in `config`, as text.
    pub fn value(&self, config: &C) -> String {
        (self.get)(config).0
    }

    /// Sets this key in `config`, or says what `text` should have been.
    pub fn assign(&self, config: &mut C, text: &str) -> Result<(), String> {
        (self.set)(config, text)
            .ok_or_else(|| format!("expected {}, found {text:?}", (self.get)(config).1))
    }
}

pub(super) fn last_part(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// Defines structs of settings, their defaults, and the keys that set them.
///
/// A struct that is only a part of the configuration names its field there: `Store in store { … }`.
/// Each type is a [`Value`](crate::config::Value), and each default is written as in a file.
/// Fields whose keys are defined elsewhere follow the struct: `with { name: Type, }`.
///
/// ```
/// rocketmq_runtime::config_sections! {
///     const KEYS for Server;
///
///     /// The settings of a server.
///     pub struct Server {
///         /// The port to listen on.
///         "server.port" | "nameInProperties" => port: u16 = "8080",
///     }
/// }
///
/// let mut server = Server::default();
/// KEYS[0].assign(&mut server, "80").unwrap();
/// assert_eq!(server.port, 80);
/// ```
#[macro_export]
macro_rules! config_sections {
    ($visibility:vis const $keys:ident for $root:ty; $(
        $(#[$meta:meta])* pub struct $name:ident $(in $section:ident)? { $($settings:tt)+ }
        $(with { $($others:tt)+ })?
    )+) => {
        $crate::config_sections! {
            @define $visibility $keys $root;
            $($(#[$meta])* $name [$($section)?] { $($settings)+ } { $($($others)+)? })+
        }
    };
    (@define $visibility:vis $keys:ident $root:ty; $($(#[$meta:meta])* $name:ident $section:tt {$(
        $(#[doc = $about:literal])+
        $path:literal $(| $java:literal)? => $field:ident: $type:ty = $default:literal,
    )+} { $($(#[$other_meta:meta])* $other:ident: $other_type:ty,)* })+) => {
        $visibility const $keys: &[$crate::config::Key<$root>] = &[$($($crate::config::Key {
            about: concat!($($about),+),
            ..$crate::config_sections!(@key $section $field $path $($java)?)
        },)+)+];

        $(
            $(#[$meta])*
            #[derive(Clone, Debug, PartialEq)]
            pub struct $name {$(
                $(#[doc = $about])+
                #[doc = concat!(" In a file: `", $path, "`.")]
                pub $field: $type,
            )+ $($(#[$other_meta])* pub $other: $other_type,)*}

            impl Default for $name {
                fn default() -> Self {
                    Self {
                        $($field: $crate::config::Value::parse($default).expect($path),)+
                        $($other: Default::default(),)*
                    }
                }
            }
        )+
    };
    (@key [$($section:ident)?] $field:ident $path:literal $($java:literal)?) => {
        $crate::config_key!($path $(| $java)?, $($section.)? $field, "")
    };
}
