from driftd import Model, Request, Track
def auto(request): return Model((Track("kalman"),), "fixed-share")
def reactive(request): return Model((Track("kalman"),), "fixed-share")
