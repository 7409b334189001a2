"""`kmeansd run`, in process or over HTTP."""
