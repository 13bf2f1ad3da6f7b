//! The flags that name a language model.

use cctop::LlmOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Language model")]
pub struct LlmArgs {
    /// The language model to use, as its endpoint names it. The key is read from CCTOP_LLM_KEY
    #[arg(long, value_name = "NAME", requires = "llm_url")]
    llm: Option<String>,
    /// The OpenAI-compatible endpoint that the texts are sent to, such as http://127.0.0.1:11434/v1
    #[arg(long, value_name = "URL", requires = "llm")]
    llm_url: Option<String>,
    /// What you mean by a topic, such as "the team that should handle the ticket"
    #[arg(long, value_name = "TEXT", requires = "llm")]
    goal: Option<String>,
    /// The calls to make at once
    #[arg(long, value_name = "N", default_value_t = 4, requires = "llm")]
    llm_concurrency: usize,
    /// Send e-mail addresses, and phone and card numbers, as they are
    #[arg(long, requires = "llm")]
    no_mask: bool,
    /// Print the prompts, and send nothing
    #[arg(long, requires = "llm")]
    pub dry_run: bool,
}

impl LlmArgs {
    pub fn options(&self) -> Option<LlmOptions> {
        let named = LlmOptions::new(self.llm.as_ref()?, self.llm_url.as_ref()?);
        Some(LlmOptions {
            goal: self.goal.clone(),
            mask: !self.no_mask,
            concurrency: self.llm_concurrency,
            ..named
        })
    }
}
