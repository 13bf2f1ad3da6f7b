//! Words that say nothing of a topic. In a large corpus they are too evenly spread to be chosen, but in a small one
//! chance can favour them.

use std::collections::HashSet;
use std::sync::LazyLock;

const ENGLISH: &str = "a about after again all also am an and another any are as at be because been before being both \
    but by can can't cannot could did didn't do does doesn't don't each even for from get getting got had has have \
    having he hello her here hi him his how i i'd i'll i'm i've if in into is isn't it it's its just like may me might \
    more most much must my need no not now of on one only or other our please regards she should so some still such than \
    thank thanks that the their them then there these they this those three to too two us use used using very want was \
    way we were what what's when where whether which while who why will with without won't would you your";
const FRENCH: &str = "au aux avec bonjour ce cette dans de des du elle en est et il j'ai je la le les mais merci mes \
    mon ne nous ou par pas pour que qui sur un une vous";
const GERMAN: &str = "aber auch auf bei bitte danke das dass dem den der die ein eine einen es für habe hallo ich im \
    ist mein meine mich mir mit nicht noch oder sich sie und von wie wir zu";
const PORTUGUESE: &str = "ao com como da das do dos e ela ele em estou está eu foi já mais mas meu minha na não o os \
    para pois por se sem um uma é";
const SPANISH: &str = "al con del el gracias hola las lo los mi pero porque se sin su una y ya";

static FILLER: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    [ENGLISH, FRENCH, GERMAN, PORTUGUESE, SPANISH]
        .into_iter()
        .flat_map(str::split_whitespace)
        .collect()
});

/// Takes a word in lower case. A run of `x` is what is left of something that was redacted.
pub(crate) fn is_filler(word: &str) -> bool {
    FILLER.contains(&*word.replace('’', "'"))
        || (word.len() > 1 && word.bytes().all(|byte| byte == b'x'))
}
