//! Confirmations as authors write them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Confirmed, Elicit, QuestionKind, Reviewers, Source,
    confirmation::{CHOICE, Confirmation, Remembering, TYPED},
};
use crate::{form::Form, timing};

/// A key is shown whole, in an option's title.
const LONGEST_KEY: usize = 1000;

impl Elicit<Confirmed> {
    /// Asks for a yes or a no. The yes counts only while the message is unchanged.
    pub fn confirm(message: impl Into<String>) -> Self {
        Self::confirm_facts(message, ())
    }
}

impl<F, T> Elicit<Confirmed<F, T>> {
    fn edit_confirmation(self, edit: impl FnOnce(&mut Confirmation) -> Result<(), String>) -> Self {
        self.edit(|question| match &mut question.kind {
            QuestionKind::Confirmation(confirmation) => edit(confirmation).and_then(|()| Ok(confirmation.remake()?)),
            _ => Err("it is not a confirmation".into()),
        })
    }

    /// Also has the person type this text, such as the name of what will be destroyed. Only
    /// space around it is forgiven.
    pub fn require_text(self, text: impl Into<String>) -> Self {
        self.edit_confirmation(|confirmation| match text.into().trim() {
            "" => Err("the text that it requires is empty".into()),
            text => {
                confirmation.typed = Some(text.into());
                Ok(())
            }
        })
    }
}

impl<F> Elicit<Confirmed<F>> {
    /// Asks for a yes or a no to `facts`, which the handler gets. They pin the answer as
    /// [`pinned_to`](Self::pinned_to) does, unless they are empty, as a marker type is.
    pub fn confirm_facts(message: impl Into<String>, facts: F) -> Self
    where
        F: Serialize,
    {
        let facts = serde_json::to_value(facts).map_err(|error| format!("its facts are not JSON: {error}"));
        Self::ask(message, facts.map(|facts| QuestionKind::Confirmation(Confirmation::of(facts))))
    }

    /// Adds the [form](Self::form) of `T` below the choice. "No" is a refusal whatever its fields hold.
    ///
    /// ```
    /// # use mrtr::{Context, Elicit, Result};
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Details { ticket: Option<String> }
    ///
    /// async fn restart(ctx: Context) -> Result<String> {
    ///     let approved = ctx.ask("approval", Elicit::confirm("Restart?").with_fields::<Details>()).await?;
    ///     Ok(format!("Restarted, for {:?}", approved.fields().ticket))
    /// }
    /// ```
    pub fn with_fields<T: JsonSchema + 'static>(self) -> Elicit<Confirmed<F, T>> {
        let question = match self.0 {
            Source::Ask(question) => question,
            Source::Ready(_) => Err("it is approved unasked, with no fields; see `Confirmed::with_fields`".into()),
        };
        Elicit(Source::Ask(question)).edit_confirmation(|confirmation| {
            let fields = Form::of::<T>()?;
            match [CHOICE, TYPED].into_iter().find(|name| fields.has_field(name)) {
                Some(name) => return Err(format!("its field `{name}` has the name of one of the confirmation's own")),
                None => confirmation.fields = Some(fields),
            }
            Ok(())
        })
    }

    /// Offers a third choice: yes, and don't ask again about `key` for this long.
    ///
    /// That grant covers this question, whatever its message, for the same principal, tool, revision and key.
    /// So let the key name all that must stay the same. A caller with no principal gets no such offer.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let table = "logs";
    /// let question = mrtr::Elicit::confirm(format!("Vacuum {table}?")).offer_to_remember(table,
    /// Duration::from_secs(3600));
    /// ```
    pub fn offer_to_remember(self, key: impl Into<String>, time: Duration) -> Self {
        self.edit_confirmation(|confirmation| {
            let key = key.into();
            if key.chars().count() > LONGEST_KEY {
                return Err(format!("the key that it offers to remember has more than {LONGEST_KEY} characters"));
            }
            timing::check("offer_to_remember", time)?;
            confirmation.offer = Some(Remembering { key, time, is_in_review: false });
            Ok(())
        })
    }

    /// Puts it to other people, and not to the client. The call becomes a [task](crate::Tool::task) until they
    /// have decided. The server must [have reviews](crate::ServerBuilder::reviews), and the call a principal.
    ///
    /// Reviewers type no text. They get no offer to remember, and no grant stands in for them, unless they
    /// [answer for the caller](Reviewers::answering_for_caller).
    ///
    /// ```
    /// # use mrtr::{Confirmed, Elicit, Reviewers};
    /// fn approval(cents: u64) -> Elicit<Confirmed> {
    ///     let question = Elicit::confirm(format!("Refund {cents} cents?"));
    ///     if cents < 50_000 { question } else { question.reviewed_by(Reviewers::group("finance").quorum(2)) }
    /// }
    /// ```
    pub fn reviewed_by(self, reviewers: Reviewers) -> Self {
        self.edit_confirmation(|confirmation| {
            confirmation.reviewers = Some(reviewers.checked()?);
            Ok(())
        })
    }
}
