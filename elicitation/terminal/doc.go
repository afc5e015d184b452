// Package terminal asks a person questions, a line at a time.
//
// A [Prompter] is an [elicitation.Reviewer] for approvals, confirmations,
// forms and links. Links are shown and never opened.
//
// A host prints through the Prompter, which is an [io.Writer], and reads with
// [Prompter.ReadLine], so that its own input and output never mix with a question.
//
// Whatever a server or a model wrote is escaped, wrapped to fit 80 columns and
// set behind a bar, so only the Prompter's own words start a line. Its
// approvals have a heading that no server's question gets.
package terminal
