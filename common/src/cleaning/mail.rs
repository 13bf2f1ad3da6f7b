//! Finds a mail's headers, its signature, and the earlier mails that it quotes.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

// Mail programs translate the names of headers. These are English, German, French, Spanish, Portuguese,
// Italian and Dutch.
const SENDER: &str = "from|von|de|da|van";
const SUBJECT: &str = "subject|betreff|objet|asunto|assunto|oggetto|onderwerp";
const ROUTING: &str = "to|cc|bcc|date|sent|sender|received|references|importance|attachments|organization|lines|\
    newsgroups|distribution|path|originator|expires|supersedes|approved|an|gesendet|datum|à|envoyé|para|enviado|\
    enviado el|enviada em|fecha|data|a|inviato|aan|verzonden|x-[a-z0-9-]+|[a-z]+(?:-[a-z0-9.]+)+";

static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let subject = format!(
        r"(?<subject>{SUBJECT}) ?:\s*(?:(?:re|aw|res|(?<forward>fwd?|wg|tr|rv|enc)) ?:\s*)*"
    );
    pattern(&format!(
        r"(?i)^\s*(?:{subject}|(?:(?<sender>{SENDER})|(?<routing>{ROUTING})|[a-z]+) ?:(?:\s|$))"
    ))
});
static QUOTED_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:[:|] ?|[A-Z]{1,3})?(?:>|&gt;)"));
static ATTRIBUTION: LazyLock<Regex> = LazyLock::new(|| {
    let verb = "wrote|writes|schrieb[^:]*|a écrit|escribió|escreveu|ha scritto|schreef[^:]*";
    // A date or an address tells it from a customer's "Your agent wrote:".
    pattern(&format!(r"(?i)(?:@|\d:\d\d|\d{{4}}).*\b(?:{verb}) ?:\s*$"))
});
static ORIGINAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\s*-{2,} ?(?:original message|ursprüngliche nachricht|message d'origine|mensaje original|mensagem original|messaggio originale|oorspronkelijk bericht)",
    )
});
static FORWARDED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\s*(?:-{2,} ?|begin )(?:forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado|mensagem encaminhada)",
    )
});
/// What follows `--` is a signature only if it is this short, or the mark is a mere divider.
const MAX_SIGNATURE_LINES: usize = 8;

#[derive(Default)]
pub(super) struct MailParts {
    pub headers: Vec<Range<usize>>,
    pub signatures: Vec<Range<usize>>,
    pub quotes: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    start: usize,
    text: &'a str,
}

impl Line<'_> {
    fn bytes(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// A run of header lines.
struct HeaderBlock {
    lines: usize,
    /// All but the subject's own words, and the fields that only a form would have.
    dropped: Vec<Range<usize>>,
    forwards: bool,
}

pub(super) fn find(text: &str) -> MailParts {
    let mut parts = MailParts::default();
    let mut start = 0;
    let lines = text.split_inclusive('\n').map(|text| {
        start += text.len();
        Line {
            start: start - text.len(),
            text,
        }
    });
    let lines = Vec::from_iter(lines.filter(|line| !line.text.trim().is_empty()));
    // A forwarded mail is what the ticket is about, so it is kept.
    let (mut next, mut is_forward, mut own_end) = (0, false, text.len());
    let mut signature = None;
    while let Some(line) = lines.get(next) {
        let (fields, block) = header_block(&lines[next..]);
        let is_quoted = |line: &Line| QUOTED_LINE.is_match(line.text);
        let mut starts_quote = false;
        if let Some(block) = block {
            starts_quote = next > 0 && !is_forward;
            is_forward = next == 0 && block.forwards;
            parts.headers.extend(block.dropped);
            next += block.lines - 1;
        } else if FORWARDED.is_match(line.text) {
            is_forward = true;
            parts.headers.push(line.bytes());
        } else if ORIGINAL.is_match(line.text) {
            starts_quote = !is_forward;
            parts.headers.push(line.bytes());
        } else if is_quoted(line) {
            parts.quotes.push(line.bytes());
        } else if ATTRIBUTION.is_match(line.text) {
            // Where the quoted lines are marked, the reply may come after them.
            starts_quote = !lines[next + 1..].iter().take(2).any(is_quoted);
            parts.quotes.push(line.bytes());
        } else if line.text.trim() == "--" {
            signature = Some((line.start, next));
        } else {
            next += fields.saturating_sub(1);
        }
        if starts_quote && own_end == text.len() {
            own_end = line.start;
            parts.quotes.push(own_end..text.len());
        }
        next += 1;
    }
    if let Some((start, line)) = signature {
        let end = if start < own_end { own_end } else { text.len() };
        let length = lines[line + 1..]
            .iter()
            .take_while(|line| line.start < end)
            .count();
        parts
            .signatures
            .extend((length <= MAX_SIGNATURE_LINES).then_some(start..end));
    }
    parts
}

/// How many of the first lines look like fields, and those lines if they are a mail's headers.
fn header_block(lines: &[Line]) -> (usize, Option<HeaderBlock>) {
    let mut block = HeaderBlock {
        lines: 0,
        dropped: Vec::new(),
        forwards: false,
    };
    let (mut has_sender, mut has_subject, mut has_address, mut routing) = (false, false, false, 0);
    let mut end = lines[0].start;
    for line in lines {
        let Some(field) = FIELD.captures(line.text) else {
            let is_folded = block.lines > 0 && line.start == end && line.text.starts_with('\t');
            if !is_folded {
                break;
            }
            block.dropped.push(line.bytes());
            (block.lines, end) = (block.lines + 1, line.bytes().end);
            continue;
        };
        let has = |name| field.name(name).is_some();
        if has("subject") {
            block.dropped.push(line.start..line.start + field[0].len());
        } else if has("sender") || has("routing") {
            block.dropped.push(line.bytes());
        } else if block.lines == 0 || line.start > end {
            break;
        }
        has_sender |= has("sender");
        has_address |= has("sender") && line.text.contains('@');
        has_subject |= has("subject");
        routing += usize::from(has("routing"));
        block.forwards |= has("forward");
        (block.lines, end) = (block.lines + 1, line.bytes().end);
    }
    // A form about a journey has "From" and "To" as well, but neither an address nor a subject.
    let is_mail = has_sender && (has_subject || (has_address && routing > 0));
    (block.lines, is_mail.then_some(block))
}
