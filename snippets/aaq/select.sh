kubectl label namespace team-a application-aware-quota/enable-gating=true
