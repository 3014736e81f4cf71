//! The files of the page, from `console/` beside `src/`.

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "api.js",
    "app.js",
    "chart.js",
    "dialogs.js",
    "dom.js",
    "format.js",
    "widgets.js",
    "pages/cluster.js",
    "pages/dead-letters.js",
    "pages/groups.js",
    "pages/messages.js",
    "pages/overview.js",
    "pages/pending.js",
    "pages/topics.js",
];

/// The content type and the text of the file at `path`.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((content_type, text))
}
