//! Multi-selects whose options are known only at run time.

use serde::Serialize;

use super::{Elicit, QuestionKind};
use crate::form::Form;

impl<T: Serialize> Elicit<Vec<T>> {
    /// Asks for any number of several ids, each shown by its title. It is otherwise like [`choices`](Self::choices).
    ///
    /// ```
    /// # use mrtr::{Context, Elicit, Result};
    /// async fn cancel_orders(ctx: Context) -> Result<String> {
    ///     let open_orders = [(17, "Kettle"), (42, "Toaster")];
    ///     let ids: Vec<u64> = ctx.ask("orders", Elicit::titled_choices("Cancel which?", open_orders)).await?;
    ///     Ok(format!("Cancelled {} orders", ids.len()))
    /// }
    /// ```
    pub fn titled_choices(
        message: impl Into<String>,
        options: impl IntoIterator<Item = (T, impl Into<String>)>,
    ) -> Self {
        let (ids, titles) = options.into_iter().map(|(id, title)| (id, title.into())).unzip();
        Self::multi_select(message, ids, Some(titles))
    }

    fn multi_select(message: impl Into<String>, ids: Vec<T>, titles: Option<Vec<String>>) -> Self {
        if ids.is_empty() {
            return Self::ready(ids);
        }
        let form = Form::multi_select(&ids, titles);
        Self::ask(message, form.map(|form| QuestionKind::Form { form, meanings: Vec::new() }))
    }
}

impl Elicit<Vec<String>> {
    /// Asks for any number of several texts. The answer has each chosen text once, in the order of `options`, and can
    /// be empty. With no options, nothing is asked and it is empty.
    ///
    /// A client of 2025-06-18, which has no multi-select, gets a boolean for each option.
    pub fn choices(message: impl Into<String>, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::multi_select(message, options.into_iter().map(Into::into).collect(), None)
    }
}
