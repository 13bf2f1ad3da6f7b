//! The options of the page.

use serde::Serialize;

/// Where the page is served, and to whom.
#[derive(Clone, Debug, Default)]
pub struct PageOptions {
    /// The address, as `HOST:PORT`. The default is 127.0.0.1:8377, or a free port.
    pub listen: Option<String>,
    /// The token in the page's link. The default is that in `CCTOP_PAGE_TOKEN`, or a random one.
    pub token: Option<String>,
    /// The name beside the answers of whoever started the page.
    pub by: Option<String>,
    /// Lets other pages, such as a notebook, show it in a frame. Its token then lasts only while it runs.
    pub framed: bool,
    /// What the page says to do next. The default is the commands of the shell.
    pub steps: Vec<Step>,
}

/// Something to do after answering.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub title: String,
    pub command: String,
}
