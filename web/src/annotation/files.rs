//! The files that a browser loads.

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css";
const SCRIPT: &str = "text/javascript";

/// Each file's path, kind and content.
pub const FILES: [(&str, &str, &str); 12] = [
    ("/", HTML, include_str!("static/index.html")),
    (
        "/page.css",
        CSS,
        concat!(
            include_str!("../../templates/theme.css"),
            include_str!("static/page.css")
        ),
    ),
    ("/page.js", SCRIPT, include_str!("static/page.js")),
    ("/call.js", SCRIPT, include_str!("static/call.js")),
    ("/overview.js", SCRIPT, include_str!("static/overview.js")),
    ("/picks.js", SCRIPT, include_str!("static/picks.js")),
    ("/text.js", SCRIPT, include_str!("static/text.js")),
    (
        "/icon.svg",
        "image/svg+xml",
        include_str!("static/icon.svg"),
    ),
    ("/editor", HTML, include_str!("static/editor.html")),
    ("/editor.css", CSS, include_str!("static/editor.css")),
    ("/editor.js", SCRIPT, include_str!("static/editor.js")),
    ("/edits.js", SCRIPT, include_str!("static/edits.js")),
];
