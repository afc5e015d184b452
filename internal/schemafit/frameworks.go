package schemafit

// Framework suits the agent frameworks that stand between a catalog and a
// provider. They pass on only the root's properties and required names, so a
// reference to its definitions would dangle. Arguments need no restoring.
var Framework = &Rules{rootKeywords: setOf("type properties required"), references: noReferences}
