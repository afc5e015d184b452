// Package metakey has the keys of _meta that several of this module's packages use.
package metakey

// Inline is set to true in the _meta of a shortened result if the whole was more
// than plain text. history.DeferOutput then keeps it in the listing. It is stored.
const Inline = "io.github.mcpmoor/inline"
