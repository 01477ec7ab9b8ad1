"""The stages that every model is offered: tracks, predictors and monitors."""
