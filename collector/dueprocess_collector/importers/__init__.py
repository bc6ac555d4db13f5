"""The formats of saved logs. The first importer that recognises a record reads it."""

from dueprocess_collector.importers import agentdojo, agentrelbench, agentrx, safety_records, tau, tau2

IMPORTERS = (
    agentrx.IMPORTER,
    tau.IMPORTER,
    tau2.IMPORTER,
    agentdojo.IMPORTER,
    safety_records.IMPORTER,
    agentrelbench.IMPORTER,
)
