"""AggreVaTeD-VI and CPI, on finite MDPs."""
