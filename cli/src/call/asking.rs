//! Putting a server's question to the flags, or to the person.

use mrtr_client::{Answer, Client, Question};
use serde_json::Value;

use crate::{
    Stop,
    form::{self, Flags},
    options::Call,
    terminal::{self, safe_line},
};

pub struct Answerer<'a> {
    options: &'a Call,
    pub flags: Flags<'a>,
    server: String,
}

impl<'a> Answerer<'a> {
    pub fn new(options: &'a Call, client: &Client) -> Self {
        let name = client.server_info().and_then(|info| info.members().string("name"));
        // A server can claim any name, so the host that the user typed is shown beside it. A command is not shown,
        // since it may hold a key.
        let host = options.target.url.first().map(mrtr_web::authority);
        let name = name.map(|name| format!(" {}", mrtr::quote_briefly(name))).unwrap_or_default();
        let server = format!("The server{name}{}", host.map(|host| format!(" at {host}")).unwrap_or_default());
        Self { options, flags: Flags::new(&options.invocation.set), server }
    }

    pub fn answer(&self, question: &Question) -> Result<Answer, Stop> {
        if question.method() != "elicitation/create" {
            let refusal =
                format!("the server asks for {}, which this client did not offer", safe_line(question.method()));
            // Only a legacy question, which has no name, can be refused with an error. The server may then go on
            // without the answer.
            return match question.name() {
                Some(_) => Err(Stop::Failed(refusal)),
                None => Ok(Answer::fail(-32601, "Method not found"))
                    .inspect(|_| terminal::note(&format!("warning: {refusal}"))),
            };
        }
        terminal::note(&format!("{} asks:\n{}", self.server, question.message()));
        if let Some(url) = question.url() {
            terminal::note(&format!("It asks you to open:\n{}", safe_line(url)));
        }
        let content = self.flags.fill(question)?;
        let is_complete = form::missing(question, &content).is_empty();
        if is_complete && (!content.is_empty() || self.options.accept) {
            Ok(match question.url() {
                Some(_) => Answer::open(),
                None => Answer::accept(Value::from(form::with_defaults(question, content))),
            })
        } else if self.options.decline {
            Ok(Answer::decline())
        } else if !terminal::is_interactive() {
            let flags = [form::flags_for(question, &content), if is_complete { "--accept" } else { "" }.into()];
            let remedy = flags.into_iter().filter(|flags| !flags.is_empty()).collect::<Vec<_>>().join(" or ");
            Err(Stop::Usage(format!(
                "nothing answers this question, and there is no terminal to ask in; add {remedy}, or use --decline"
            )))
        } else if question.url().is_some() {
            form::decide("Will you open it?", "I will open it", Answer::open())
        } else {
            form::prompt(question, content)
        }
    }
}
