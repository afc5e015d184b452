package workers

import "testing"

func TestTenantsTakeTurns(t *testing.T) {
	q := queue{places: 3, perTenant: 2, tenants: map[string]*tenant{}}
	var holding []*Lease
	served := ""
	join := func(tenants string) {
		for _, name := range tenants {
			q.join(&Lease{tenant: string(name)})
		}
	}
	admit := func() {
		for l := q.admit(); l != nil; l = q.admit() {
			holding, served = append(holding, l), served+l.tenant
		}
	}

	join("aaaaaa")
	if admit(); served != "aa" || !q.wants("a") || q.wants("b") {
		t.Fatalf("with one tenant, %q were served", served)
	}
	join("bbccdd")
	for admit(); len(holding) > 0; admit() {
		q.leave(holding[0])
		holding = holding[1:]
	}
	if served != "aabcadbcadaa" || len(q.tenants) > 0 || q.taken != 0 {
		t.Errorf("%q were served, and %+v is left", served, q)
	}
}
