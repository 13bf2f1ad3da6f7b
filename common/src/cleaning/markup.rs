//! Finds HTML, Markdown's links, ruled lines and encoded data.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

const BLOCKS: &str = "p|div|br|hr|li|ul|ol|tr|table|h[1-6]|blockquote|pre";
const INLINE: &str = "html|head|body|meta|link|title|span|a|b|i|u|em|strong|font|img|td|th|tbody|thead|center|small|sup|sub|code|o:p";

/// A question about "the <div> tag" is not HTML, so this asks for a tag that closes or that breaks a line.
static IS_HTML: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?i)</(?:{BLOCKS}|{INLINE})>|<br ?/?>[^ ]|<br ?/?> *<"
    ))
});
static HTML: LazyLock<Regex> = LazyLock::new(|| {
    let hidden = r"<style\b.*?</style>|<script\b.*?</script>|<!--.*?-->|<!doctype[^>]*>";
    pattern(&format!(
        r"(?is){hidden}|</?(?:{BLOCKS}|{INLINE})(?:\s[^<>]*)?/?>|&nbsp;"
    ))
});
static LINE_BREAK: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
    regex::bytes::Regex::new(&format!(r"(?i-u)^</?(?:{BLOCKS})\b")).expect("the pattern is valid")
});
static QUOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?is)<blockquote\b.*</blockquote>"));
/// The target of a Markdown link, and the placeholder of an inline picture.
static LINK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\]\(https?://[^)\s]*\)|\[(?:cid|image):[^\]\n]*\]"));
static RULE_OR_BLOB: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[-=_*~#+^]{4,}|[A-Za-z0-9+/=%&_?-]{72,}"));

/// The tags of an HTML text, and the targets of links.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let tags = IS_HTML.is_match(text).then(|| HTML.find_iter(text));
    let all = tags.into_iter().flatten().chain(LINK.find_iter(text));
    all.map(|found| found.range()).collect()
}

/// Whether a tag starts a new line.
pub(super) fn is_line_break(tag: &[u8]) -> bool {
    LINE_BREAK.is_match(tag)
}

/// What an HTML mail quotes.
pub(super) fn quotes(text: &str) -> Vec<Range<usize>> {
    Vec::from_iter(QUOTE.find(text).map(|found| found.range()))
}

/// Runs that fill an encoder's window and say nothing, such as `-----` and base64.
pub(super) fn rules_and_blobs(text: &str) -> Vec<Range<usize>> {
    RULE_OR_BLOB
        .find_iter(text)
        .map(|found| found.range())
        .collect()
}
